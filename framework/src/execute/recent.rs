//! A small cache that forgets what was used longest ago.

use saber::Result;

/// More would keep more sizes ready, at the cost of their memory.
pub(super) const CAPACITY: usize = 16;

/// The most recently used entry comes first.
pub(super) struct Recent<T>(Vec<T>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Recent<T> {
    /// The entry that `matches`, or else a new one.
    #[inline]
    pub(super) fn find_or(&mut self, matches: impl Fn(&T) -> bool, make: impl FnOnce() -> Result<T>) -> Result<&mut T> {
        match self.0.iter().position(matches) {
            Some(position) => self.0[..=position].rotate_right(1),
            None => {
                let entry = make()?;
                self.0.truncate(CAPACITY - 1);
                self.0.insert(0, entry);
            }
        }
        Ok(&mut self.0[0])
    }
}
