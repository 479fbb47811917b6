//! A small cache that forgets what was used longest ago.

use saber::Result;

/// More would keep more sizes ready, at the cost of their memory.
const MOST_ENTRIES: usize = 16;
/// Beyond the two newest entries, none is kept past this many bytes in all.
const MOST_BYTES: usize = 64 << 20;

/// The most recently used entry comes first, each with its bytes.
pub(crate) struct Recent<T>(Vec<(T, usize)>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Recent<T> {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(entry, _)| entry)
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().map(|(entry, _)| entry)
    }

    /// The entry that `matches`, or else a new one, which `make` gives with its bytes, given the newest.
    #[inline]
    pub(super) fn find_or(
        &mut self,
        matches: impl Fn(&T) -> bool,
        make: impl FnOnce(Option<&T>) -> Result<(T, usize)>,
    ) -> Result<&mut T> {
        match self.0.iter().position(|(entry, _)| matches(entry)) {
            Some(position) => self.0[..=position].rotate_right(1),
            None => {
                self.0.insert(0, make(self.0.first().map(|(newest, _)| newest))?);
                let totals = self.0.iter().scan(0, |total: &mut usize, (_, bytes)| {
                    *total = total.saturating_add(*bytes);
                    Some(*total)
                });
                let fitting = totals.take_while(|&total| total <= MOST_BYTES).count();
                self.0.truncate(fitting.clamp(2, MOST_ENTRIES));
            }
        }
        Ok(&mut self.0[0].0)
    }
}
