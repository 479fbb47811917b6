//! Raw host memory whose allocation can fail.

use std::alloc::{self, Layout};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use bytemuck::NoUninit;

use crate::{Result, error};

pub(super) const CACHE_LINE: usize = 64;
/// From this size on a buffer asks for huge pages, which save page faults and address translations.
pub(super) const HUGE_PAGE: usize = 2 << 20;
/// Below this size a buffer is zeroed by hand, as allocators keep their quickest path for blocks that are not.
const SMALL: usize = 512;

/// Initialized bytes in host memory, of a fixed length.
pub struct Buffer {
    start: NonNull<u8>,
    len: usize,
    owner: Owner,
}

enum Owner {
    /// A block of the global allocator. Its size is 0 when nothing was allocated.
    Heap(*mut u8, Layout),
    /// Something that keeps the bytes until it is dropped.
    Foreign(#[expect(dead_code)] Box<dyn Send + Sync>),
}

// SAFETY: a buffer owns its bytes alone, as a `Vec<u8>` does.
unsafe impl Send for Buffer {}
// SAFETY: a shared buffer gives only shared access.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// `len` zeros that start on a cache line.
    pub fn zeroed(len: usize) -> Result<Self> {
        if len == 0 {
            return Ok(Self::default());
        }
        let refusal = || error!(Limit, "cannot allocate {len} bytes");
        // Aligning by hand keeps the allocator on its path that hands out zero pages without touching them.
        let alignment = if len >= HUGE_PAGE { HUGE_PAGE } else { CACHE_LINE };
        let layout = Layout::array::<u8>(len.saturating_add(alignment)).map_err(|_| refusal())?;
        // SAFETY: the layout's size is above zero.
        let block = unsafe { if len < SMALL { alloc::alloc(layout) } else { alloc::alloc_zeroed(layout) } };
        let block = NonNull::new(block).ok_or_else(refusal)?;
        // SAFETY: the block has `alignment` spare bytes.
        let start = unsafe { block.add(block.addr().get().wrapping_neg() % alignment) };
        if len < SMALL {
            // SAFETY: the range lies inside the block.
            unsafe { start.write_bytes(0, len) };
        }
        #[cfg(target_os = "linux")]
        if len >= HUGE_PAGE {
            // SAFETY: the range is ours and page-aligned, and the advice changes no contents.
            unsafe { libc::madvise(start.as_ptr().cast(), len, libc::MADV_HUGEPAGE) };
        }
        Ok(Self { start, len, owner: Owner::Heap(block.as_ptr(), layout) })
    }

    /// The number of bytes.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.len
    }

    /// The first byte, with no borrow of the others.
    #[inline]
    pub(crate) fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// Takes over the memory of `values`, with no copy.
    pub fn from_vec<T: NoUninit>(values: Vec<T>) -> Self {
        let values = Box::leak(values.into_boxed_slice());
        let layout = Layout::for_value(values);
        let start = NonNull::from(values).cast();
        Self { start, len: layout.size(), owner: Owner::Heap(start.as_ptr(), layout) }
    }

    /// # Safety
    /// `owner` must keep `len` initialized bytes at `start`, aligned for any element, which nothing else refers to.
    pub(crate) unsafe fn foreign(start: NonNull<u8>, len: usize, owner: Box<dyn Send + Sync>) -> Self {
        Self { start, len, owner: Owner::Foreign(owner) }
    }
}

impl Default for Buffer {
    fn default() -> Self {
        Self::from_vec(Vec::<u64>::new())
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the buffer owns `len` initialized bytes at `start`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and the borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        match self.owner {
            // SAFETY: the global allocator gave this block with this layout.
            Owner::Heap(block, layout) if layout.size() > 0 => unsafe { alloc::dealloc(block, layout) },
            _ => {}
        }
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Buffer({} bytes)", self.len)
    }
}
