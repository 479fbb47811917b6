//! The storage that a tensor owns: on the host, on a device, or on its way from one.

use std::marker::PhantomData;
use std::sync::Arc;

use saber::device::{Block, Device, Download};
use saber::{DataType, Element, Elements, Result, Storage};

use super::transfer::stream_of;
use super::{Borrowed, BorrowedMut, HostMut, HostRef, Located, Memory, MemoryMut};
use crate::Target;

/// Where new storage is made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Home {
    Host,
    /// On the host, in memory that this device can reach by itself.
    Pinned(Device),
    Device(Device),
}

impl Home {
    pub fn on(device: Option<Device>) -> Self {
        device.map_or(Self::Host, Self::Device)
    }

    /// That of a tensor which was not given one.
    pub fn default_of<T: Target>() -> Result<Self> {
        T::default_device().map(Self::on)
    }
}

#[derive(Clone)]
pub(super) enum Store {
    Host(Storage),
    Arriving(Arc<Download>),
    Device(Block),
}

/// Storage of `D`, shared until it is written.
#[derive(Clone)]
pub struct Owned<D> {
    pub(super) store: Store,
    /// Open until the first element needs a place.
    pub(super) home: Option<Home>,
    /// Whether the elements were ever given or opened for writing, and not merely made room for.
    pub(super) filled: bool,
    element: PhantomData<D>,
}

impl<D: Element> Owned<D> {
    /// `store` must hold `D`.
    pub(super) fn new(store: Store, home: Home) -> Self {
        Self { store, home: Some(home), filled: true, element: PhantomData }
    }

    pub(super) fn empty(home: Option<Home>) -> Self {
        Self { store: Store::Host(D::store(Vec::new())), home, filled: false, element: PhantomData }
    }

    /// The home, which is now the default of the target `T` if it was open.
    pub(super) fn home<T: Target>(&mut self) -> Result<Home> {
        let home = self.home.map_or_else(Home::default_of::<T>, Ok)?;
        Ok(*self.home.insert(home))
    }

    /// `count` elements, of which those in `zeros` are zeroed on a device too. Strings stay on the host.
    fn allocate(home: Home, count: usize, zeros: std::ops::RangeFrom<usize>) -> Result<Store> {
        let bytes = |count: usize| count.saturating_mul(D::DATA_TYPE.size());
        Ok(match if D::DATA_TYPE == DataType::String { Home::Host } else { home } {
            Home::Host => Store::Host(Storage::zeroed(D::DATA_TYPE, count)?),
            Home::Pinned(device) => Store::Host(Storage::Bytes(Arc::new(device.backend().pinned(bytes(count))?))),
            Home::Device(device) => {
                let mut block = device.backend().allocate(bytes(count))?;
                if zeros.start < count {
                    stream_of(&block)?.zero(&mut block, bytes(zeros.start)..bytes(count))?;
                }
                Store::Device(block)
            }
        })
    }

    pub(super) fn zeroed(home: Home, count: usize) -> Result<Self> {
        Ok(Self::new(Self::allocate(home, count, 0..)?, home))
    }

    pub(super) fn from_vec(home: Home, values: Vec<D>) -> Result<Self> {
        let mut owned = Self::new(Store::Host(D::store(values)), home);
        if home != Home::Host {
            owned.relocate(home, owned.capacity())?;
        }
        Ok(owned)
    }

    pub(super) fn capacity(&self) -> usize {
        match &self.store {
            Store::Host(storage) => match storage.elements() {
                Elements::Bytes(bytes) => bytes.len() / size_of::<D>(),
                Elements::Strings(strings) => strings.len(),
            },
            Store::Arriving(download) => download.size() / size_of::<D>(),
            Store::Device(block) => block.size() / size_of::<D>(),
        }
    }

    /// Moves the elements to new storage of `count`, which is no fewer.
    fn relocate(&mut self, home: Home, count: usize) -> Result<()> {
        let kept = self.capacity();
        let mut store = Self::allocate(home, count, kept..)?;
        match (self.read().locate()?, &mut store) {
            (Located::Host(HostRef::Run(old)), Store::Host(new)) => D::write(new)?[..kept].clone_from_slice(old),
            (Located::Host(HostRef::Run(old)), Store::Device(new)) => {
                stream_of(new)?.write(D::erase(old).bytes(), new, 0)?;
            }
            (Located::Device(old), Store::Device(new)) => {
                new.paste(0, old, 0..kept * size_of::<D>(), stream_of(old)?)?;
            }
            _ => unreachable!("owned elements are one run, and never leave their device"),
        }
        self.store = store;
        Ok(())
    }

    /// Makes room for `count` elements, and keeps those that are there.
    pub(super) fn grow<T: Target>(&mut self, count: usize) -> Result<()> {
        if count > self.capacity() { self.home::<T>().and_then(|home| self.relocate(home, count)) } else { Ok(()) }
    }

    /// Makes room for `count` elements that are about to be overwritten, so that no old one is copied for nothing.
    pub(super) fn recycle<T: Target>(&mut self, count: usize) -> Result<()> {
        if self.is_shared()? || count > self.capacity() {
            self.store = Self::allocate(self.home::<T>()?, count, count..)?;
        }
        Ok(())
    }

    /// Whether anything else holds the storage, once transfers of it have ended.
    fn is_shared(&mut self) -> Result<bool> {
        if let Store::Arriving(download) = &self.store {
            self.store = Store::Host(download.wait()?.clone());
        }
        let is_shared = || match &self.store {
            Store::Host(Storage::Bytes(buffer)) => Arc::strong_count(buffer) > 1,
            Store::Host(Storage::Strings(strings)) => Arc::strong_count(strings) > 1,
            Store::Arriving(_) => true,
            Store::Device(block) => block.is_shared(),
        };
        // Waiting for an upload costs less than pinning more memory.
        if let Some(Home::Pinned(device)) = self.home
            && is_shared()
        {
            device.backend().shared_stream()?.finish()?;
        }
        Ok(is_shared())
    }
}

impl<D: Element> Memory for Owned<D> {
    type Element = D;

    fn read(&self) -> Borrowed<'_, D> {
        match &self.store {
            Store::Host(storage) => Borrowed::host(HostRef::Run(D::read(storage.elements()))),
            Store::Arriving(download) => Borrowed::Arriving(download),
            Store::Device(block) => Borrowed::There(Located::Device(block)),
        }
    }
}

impl<D: Element> MemoryMut for Owned<D> {
    fn write(&mut self) -> Result<BorrowedMut<'_, D>> {
        if self.is_shared()? {
            self.relocate(self.home.unwrap_or(Home::Host), self.capacity())?;
        }
        self.filled = true;
        Ok(match &mut self.store {
            Store::Host(storage) => BorrowedMut::Host(HostMut::Run(D::write(storage)?)),
            Store::Device(block) => BorrowedMut::Device(block),
            Store::Arriving(_) => unreachable!("it has arrived"),
        })
    }

    fn owned(&mut self) -> Option<&mut Self> {
        Some(self)
    }
}
