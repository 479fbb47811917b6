//! The queues of one net: for kernels, and for transfers each way.

use std::any::Any;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use ocl::core::{self as cl, ArgVal, MapFlags, MemFlags};
use smallvec::SmallVec;

use super::failures::Failures;
use super::kernels::{self, Bound, Launch};
use super::memory::Buffer;
use super::queue::{Command, Queue};
use super::{Context, lock};
use crate::device::{Backend, Block, Download, Event, Progress, Step, Stream};
use crate::{Geometry, Result, Storage, error};

pub(super) struct Queues {
    context: &'static Context,
    lanes: Vec<Arc<Queue>>,
    uploads: Arc<Queue>,
    downloads: Arc<Queue>,
    /// Made by the first step that can fail.
    failures: Mutex<Option<Failures>>,
}

/// A buffer that the host has mapped.
struct Mapping {
    queue: Arc<Queue>,
    buffer: cl::Mem,
    bytes: cl::MemMap<u8>,
}

// SAFETY: a shared mapping gives no access to its pointer.
unsafe impl Sync for Mapping {}

impl Drop for Mapping {
    fn drop(&mut self) {
        let Self { queue, buffer, bytes } = &*self;
        let unmap = queue.submit(&[], &[], |queue, order| {
            cl::enqueue_unmap_mem_object(queue, buffer, bytes, order.after, order.event)
        });
        _ = unmap.map(|command| cl::wait_for_event(&command.event)).inspect_err(|error| log::warn!("{error}"));
    }
}

impl Queues {
    pub fn new(context: &'static Context, lanes: usize, transfers_apart: bool) -> Result<Self> {
        let lanes: Vec<_> = (0..lanes).map(|_| Queue::new(context)).collect::<Result<_>>()?;
        let transfers = || if transfers_apart { Queue::new(context) } else { Ok(lanes[0].clone()) };
        Ok(Self { context, uploads: transfers()?, downloads: transfers()?, lanes, failures: Mutex::default() })
    }

    /// Queues a kernel on buffers that hold all that it touches. `origin` is needed if it can fail.
    pub fn launch(
        &self,
        launch: &Launch,
        lane: usize,
        (inputs, result): (&[&Buffer], &Buffer),
        origin: Option<&Arc<str>>,
    ) -> Result<Arc<Command>> {
        let (mut failures, mut writes, mut ticket) = (lock(&self.failures), SmallVec::<[_; 2]>::new(), None);
        writes.push(result);
        if let Some(origin) = origin.filter(|_| launch.entry.can_fail) {
            if failures.is_none() {
                let mut status = self.context.allocate(Failures::BYTES)?;
                self.zero(&mut status, 0..Failures::BYTES)?;
                *failures = Some(Failures::new(status));
            }
            let failures = failures.as_mut().expect("they were just made");
            ticket = Some(failures.ticket(origin));
            writes.push(self.context.writable(&mut failures.status, Failures::BYTES)?);
        }
        let buffers = inputs.iter().chain(&writes).map(|buffer| ArgVal::mem(&buffer.raw));
        let numbers = ticket.iter().map(std::slice::from_ref).chain(launch.arguments.iter().map(Vec::as_slice));
        // SAFETY: each value is a run of integers that outlives the call which copies it.
        let numbers = numbers.map(|run| unsafe { ArgVal::from_raw(size_of_val(run), run.as_ptr().cast(), false) });
        let ((kernel, previous), group) = (&mut *lock(&launch.entry.kernel), launch.entry.group);
        buffers.chain(numbers).zip(0..).try_for_each(|(value, index)| cl::set_kernel_arg(kernel, index, value))?;
        let lane = &self.lanes[lane % self.lanes.len()];
        let command = lane.submit(inputs, &writes, |queue, order| {
            let after: SmallVec<[_; 4]> = order.after.into_iter().flatten().chain(&*previous).cloned().collect();
            let (items, group, after) = (launch.grid(), Some([group, 1, 1]), (!after.is_empty()).then_some(&after[..]));
            // SAFETY: a kernel stays inside the geometries that its arguments were made from.
            unsafe { cl::enqueue_kernel(queue, kernel, 2, None, &items, group, after, order.event) }
        })?;
        if !self.context.abilities.overlaps_launches {
            cl::flush(&lane.raw)?;
            *previous = Some(command.event.clone());
        }
        Ok(command)
    }

    /// A command that does nothing, where OpenCL would refuse an empty one.
    fn nothing(&self) -> Result<Arc<Command>> {
        let version = cl::OpenclVersion::new(1, 2);
        self.uploads.submit(&[], &[], |queue, order| {
            cl::enqueue_marker_with_wait_list(queue, order.after, order.event, Some(&version))
        })
    }

    /// # Safety
    /// `bytes` must stay as they are until the command has ended.
    unsafe fn send(&self, bytes: &[u8], block: &mut Block, start: usize) -> Result<Arc<Command>> {
        let buffer = self.context.writable(block, start.saturating_add(bytes.len()))?;
        if bytes.is_empty() {
            return self.nothing();
        }
        // SAFETY: the caller's promise.
        self.uploads.submit(&[], &[buffer], |queue, order| unsafe {
            cl::enqueue_write_buffer(queue, &buffer.raw, false, start, bytes, order.after, order.event)
        })
    }

    /// # Safety
    /// Nothing may touch `bytes` until the command has ended.
    unsafe fn fetch(&self, block: &Block, start: usize, bytes: &mut [u8]) -> Result<Arc<Command>> {
        let buffer = self.context.readable(block, start.saturating_add(bytes.len()))?;
        if bytes.is_empty() {
            return self.nothing();
        }
        // SAFETY: the caller's promise.
        self.downloads.submit(&[buffer], &[], |queue, order| unsafe {
            cl::enqueue_read_buffer(queue, &buffer.raw, false, start, bytes, order.after, order.event)
        })
    }

    /// Waits until a range that is not empty is mapped.
    fn mapping(&self, raw: &cl::Mem, touched: [&[&Buffer]; 2], range: Range<usize>) -> Result<Mapping> {
        let flags = if touched[0].is_empty() { MapFlags::READ | MapFlags::WRITE } else { MapFlags::READ };
        let mut bytes = None;
        let command = self.downloads.submit(touched[0], touched[1], |queue, order| {
            // SAFETY: the pointer is only used after the wait below.
            unsafe {
                cl::enqueue_map_buffer(queue, raw, false, flags, range.start, range.len(), order.after, order.event)
            }
            .map(|mapped| bytes = Some(mapped))
        })?;
        let bytes = bytes.expect("the command was queued");
        let mapping = Mapping { queue: self.downloads.clone(), buffer: raw.clone(), bytes };
        command.wait().map(|()| mapping)
    }

    pub fn pinned(&self, len: usize) -> Result<crate::Buffer> {
        let raw = self.context.create_buffer(len.max(1), MemFlags::ALLOC_HOST_PTR)?;
        let mut mapping = self.mapping(&raw, [&[], &[]], 0..len.max(1))?;
        let start = NonNull::new(mapping.bytes.as_mut_ptr()).ok_or_else(|| error!(Device, "a mapping is null"))?;
        // SAFETY: the mapping has `len` bytes that nothing else refers to, and keeps them until it is dropped.
        unsafe {
            start.write_bytes(0, len);
            Ok(crate::Buffer::foreign(start, len, Box::new(mapping)))
        }
    }

    fn all(&self) -> impl Iterator<Item = &cl::CommandQueue> {
        self.lanes.iter().chain([&self.uploads, &self.downloads]).map(|queue| &queue.raw)
    }
}

impl Stream for Queues {
    fn run(
        &self,
        step: &dyn Step,
        lane: usize,
        inputs: &[&Block],
        result: &mut Block,
        origin: &Arc<str>,
    ) -> Result<()> {
        let step: &Bound =
            (step as &dyn Any).downcast_ref().ok_or_else(|| error!(Device, "a step of another backend"))?;
        step.run(self.context, inputs, result, &|launch, buffers| {
            self.launch(launch, lane, buffers, Some(origin)).map(drop)
        })
    }

    fn copy(
        &self,
        size: usize,
        (source, from): (&Block, &Geometry),
        (target, to): (&mut Block, &Geometry),
    ) -> Result<Event> {
        let source = self.context.readable(source, kernels::bytes_of(from, size)?)?;
        let target = self.context.writable(target, kernels::bytes_of(to, size)?)?;
        let command = if to.count() == 0 {
            self.nothing()
        } else if from.shape == to.shape && from.is_dense() && to.is_dense() {
            let [from, to, len] = [from.offset, to.offset, to.count()].map(|elements| elements * size);
            self.lanes[0].submit(&[source], &[target], |queue, order| {
                cl::enqueue_copy_buffer::<u8, _, _, _>(
                    queue,
                    &source.raw,
                    &target.raw,
                    from,
                    to,
                    len,
                    order.after,
                    order.event,
                )
            })
        } else {
            self.launch(&kernels::copy(self.context, size, from, to)?, 0, (&[source], target), None)
        };
        command?.started()
    }

    fn zero(&self, block: &mut Block, range: Range<usize>) -> Result<Event> {
        let (buffer, version) = (self.context.writable(block, range.end)?, cl::OpenclVersion::new(1, 2));
        if range.is_empty() {
            return self.nothing()?.started();
        }
        let command = self.lanes[0].submit(&[], &[buffer], |queue, order| {
            cl::enqueue_fill_buffer(
                queue,
                &buffer.raw,
                0_u8,
                range.start,
                range.len(),
                order.after,
                order.event,
                Some(&version),
            )
        });
        command?.started()
    }

    fn write(&self, bytes: &[u8], block: &mut Block, start: usize) -> Result<()> {
        // SAFETY: the borrow lasts through the wait.
        unsafe { self.send(bytes, block, start) }?.wait()
    }

    fn upload(&self, source: &Storage, range: Range<usize>, block: &mut Block, start: usize) -> Result<Event> {
        let bytes = source.elements().bytes().get(range).ok_or_else(|| error!(Shape, "a range leaves its storage"))?;
        // SAFETY: shared storage is never written, and a share is kept until the command has ended.
        let command = unsafe { self.send(bytes, block, start) }?;
        self.context.uploads.keep(command.clone(), source.clone());
        command.started()
    }

    fn read(&self, block: &Block, start: usize, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the borrow lasts through the wait.
        unsafe { self.fetch(block, start, bytes) }?.wait()
    }

    fn download(&self, block: &Block, range: Range<usize>, target: &mut Storage, start: usize) -> Result<Download> {
        let bytes = target.bytes_mut()?.get_mut(start..).and_then(|bytes| bytes.get_mut(..range.len()));
        let bytes = bytes.ok_or_else(|| error!(Shape, "a range leaves its storage"))?;
        // SAFETY: the download owns the storage alone, and waits before it lends or frees it.
        let event = Event(unsafe { self.fetch(block, range.start, bytes) }?);
        let download = Download { target: std::mem::replace(target, Storage::Strings(Arc::default())), event };
        // Waiting flushes too, and reports the failure.
        _ = self.flush();
        Ok(download)
    }

    fn map(&self, block: &Block, range: Range<usize>, read: &mut dyn FnMut(&[u8])) -> Result<()> {
        let (buffer, len) = (self.context.readable(block, range.end)?, range.len());
        let mapping = (len > 0).then(|| self.mapping(&buffer.raw, [&[buffer], &[]], range)).transpose()?;
        // SAFETY: the mapping has `len` bytes, and a block that is borrowed cannot be written.
        read(mapping.as_ref().map_or(&[], |mapping| unsafe { mapping.bytes.as_slice(len) }));
        Ok(())
    }

    fn map_mut(&self, block: &mut Block, range: Range<usize>, write: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        let (buffer, len) = (self.context.writable(block, range.end)?, range.len());
        let mut mapping = (len > 0).then(|| self.mapping(&buffer.raw, [&[], &[buffer]], range)).transpose()?;
        // SAFETY: the mapping has `len` bytes, and nothing else refers to the block.
        write(mapping.as_mut().map_or(&mut [], |mapping| unsafe { mapping.bytes.as_slice_mut(len) }));
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        Ok(self.all().try_for_each(cl::flush)?)
    }

    fn check(&self) -> Result<()> {
        lock(&self.failures).as_mut().map_or(Ok(()), |failures| failures.check(self))
    }

    fn forget_failures(&self) -> Result<()> {
        lock(&self.failures).as_mut().map_or(Ok(()), |failures| failures.forget(self))
    }

    fn finish(&self) -> Result<()> {
        self.flush()?;
        self.all().try_for_each(cl::finish)?;
        self.context.uploads.release();
        self.check()
    }
}

impl Drop for Queues {
    /// Drivers crash when a process ends under their work.
    fn drop(&mut self) {
        _ = self.all().try_for_each(cl::finish);
        self.context.uploads.release();
    }
}
