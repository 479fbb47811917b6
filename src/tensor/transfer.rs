//! Moves a region's elements along a route: within the host, within a device, or between them.

use std::ops::Range;

use saber::device::{Block, Event, Stream};
use saber::{Element, Geometry, Result, Storage, copy_elements, error};

use super::route::{Route, padding_lanes};
use super::{BorrowedMut, HostMut, HostRef, Located, Placement};

/// Gives the end of the work that is still queued, if there is any.
pub(super) fn transfer<D: Element>(
    route: &Route,
    (source, from): (Located<'_, D>, &Placement),
    (target, to): (BorrowedMut<'_, D>, &Placement),
) -> Result<Option<Event>> {
    match (source, target) {
        (Located::Host(source), BorrowedMut::Host(target)) => on_host(route, source, from, target, to).map(|()| None),
        (Located::Device(source), BorrowedMut::Device(target)) if source.device() == target.device() => {
            on_device(route, size_of::<D>(), (source, from), (target, to))
        }
        (Located::Host(source), BorrowedMut::Device(target)) => {
            let gathered;
            let values = match source.reborrow().into_slice(from) {
                Some(values) => values,
                None => {
                    gathered = gather_on_host(source, from)?;
                    &gathered
                }
            };
            let (bytes, stream) = (D::erase(values).bytes(), stream_of(target)?);
            if let Some(span) = byte_span::<D>(to).filter(|_| route.is_direct()) {
                return stream.write(bytes, target, span.start).map(|()| None);
            }
            let mut staged = target.device().backend().allocate(bytes.len())?;
            stream.write(bytes, &mut staged, 0)?;
            on_device(route, size_of::<D>(), (&staged, &from.packed()), (target, to))
        }
        (Located::Device(source), mut target) => {
            if let BorrowedMut::Host(target) = &mut target
                && let Some(values) = target.reborrow().into_slice(to).filter(|_| route.is_direct())
            {
                return fetch(source, from, values).map(|()| None);
            }
            let values = gather(Located::<D>::Device(source), from)?;
            transfer(route, (Located::Host(HostRef::Run(&values)), &from.packed()), (target, to))
        }
    }
}

/// The elements of a region, in row-major order.
pub(super) fn gather<D: Element>(source: Located<'_, D>, from: &Placement) -> Result<Vec<D>> {
    match source {
        Located::Host(source) => gather_on_host(source, from),
        Located::Device(source) => {
            defaults(from.region.count()).and_then(|mut values| fetch(source, from, &mut values).map(|()| values))
        }
    }
}

pub(super) fn stream_of(block: &Block) -> Result<&'static dyn Stream> {
    block.device().backend().shared_stream()
}

/// The bytes of a region whose elements follow each other.
pub(super) fn byte_span<D>(placement: &Placement) -> Option<Range<usize>> {
    placement.span().map(|span| span.start * size_of::<D>()..span.end * size_of::<D>())
}

/// A block that starts with the region in row-major order: the same one, if it does.
pub(super) fn packed_block<D>(source: &Block, from: &Placement) -> Result<Block> {
    if from.span().is_some_and(|span| span.start == 0) {
        return Ok(source.clone());
    }
    let mut packed = source.device().backend().allocate(from.region.count() * size_of::<D>())?;
    stream_of(source)?.copy(size_of::<D>(), (source, &from.region), (&mut packed, &from.packed().region))?;
    Ok(packed)
}

fn fetch<D: Element>(source: &Block, from: &Placement, values: &mut [D]) -> Result<()> {
    let (block, start) = match byte_span::<D>(from) {
        Some(span) => (source.clone(), span.start),
        None => (packed_block::<D>(source, from)?, 0),
    };
    if let Some(bytes) = D::bytes_mut(values) {
        return stream_of(source)?.read(&block, start, bytes);
    }
    // Not every byte is a boolean, so they pass through storage that checks them.
    let mut storage = Storage::zeroed(D::DATA_TYPE, values.len())?;
    stream_of(source)?.read(&block, start, storage.bytes_mut()?)?;
    values.clone_from_slice(D::read(storage.elements()));
    Ok(())
}

fn on_device(
    route: &Route,
    size: usize,
    (source, from): (&Block, &Placement),
    (target, to): (&mut Block, &Placement),
) -> Result<Option<Event>> {
    let (stream, mut last) = (stream_of(source)?, None);
    route.for_each_piece(&from.region, &to.region, &mut |from, to| {
        stream.copy(size, (source, from), (target, to)).map(|event| last = Some(event))
    })?;
    if let Some(lanes) = padding_lanes(to) {
        let mut zero = source.device().backend().allocate(size)?;
        stream.zero(&mut zero, 0..size)?;
        last = Some(stream.copy(size, (&zero, &Geometry::default().broadcast(&lanes.shape)?), (target, &lanes))?);
    }
    Ok(last)
}

fn on_host<D: Element>(
    route: &Route,
    source: HostRef<'_, D>,
    from: &Placement,
    target: HostMut<'_, D>,
    to: &Placement,
) -> Result<()> {
    match (source, target) {
        (source, target) if route.is_direct() => assign(source, from, target, to),
        (HostRef::Run(source), HostMut::Run(target)) => {
            route.for_each_piece(&from.region, &to.region, &mut |from, to| copy_elements(source, from, target, to))?;
            let Some(lanes) = padding_lanes(to) else { return Ok(()) };
            copy_elements(&[D::default()], &Geometry::default().broadcast(&lanes.shape)?, target, &lanes)
        }
        // A geometry cannot address scattered elements, so they change layout by way of packed copies.
        (source, target) => {
            let (gathered, mut staged) = (gather_on_host(source, from)?, defaults(to.region.count())?);
            on_host(route, HostRef::Run(&gathered), &from.packed(), HostMut::Run(&mut staged), &to.packed())?;
            assign(HostRef::Run(&staged), &to.packed(), target, to)
        }
    }
}

/// Copies between two regions of one shape.
fn assign<D: Element>(source: HostRef<'_, D>, from: &Placement, target: HostMut<'_, D>, to: &Placement) -> Result<()> {
    match (source, target) {
        (HostRef::Run(source), HostMut::Run(target)) => copy_elements(source, &from.region, target, &to.region)?,
        (source, target) => target.into_array(to).assign(&source.into_array(from)),
    }
    Ok(())
}

fn gather_on_host<D: Element>(source: HostRef<'_, D>, from: &Placement) -> Result<Vec<D>> {
    let mut values = defaults(from.region.count())?;
    assign(source, from, HostMut::Run(&mut values), &from.packed())?;
    Ok(values)
}

fn defaults<D: Element>(count: usize) -> Result<Vec<D>> {
    let mut values = Vec::new();
    values.try_reserve_exact(count).map_err(|_| error!(Limit, "cannot allocate {count} of {}", D::DATA_TYPE))?;
    values.resize(count, D::default());
    Ok(values)
}
