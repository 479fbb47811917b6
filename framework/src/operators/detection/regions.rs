//! RoiAlign and MaxRoiPool: each region of interest, pooled into a fixed grid of bins.

use std::ops::Range;

use num_traits::{AsPrimitive, Float};
use parser::{Attribute, Attributes};
use saber::{Array, DataType, Datum, Element, Result, bail, ensure};

use crate::graph::{Span, Type, Value};
use crate::lower::{Lowered, Operator};
use crate::operators::casts::real_type;
use crate::operators::table::{Domain, HostCall};

/// The most samples along one axis of a region.
const MOST_SAMPLES: usize = 1 << 14;

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("MaxRoiPool", max_roi_pool);
    table.add("RoiAlign", roi_align);
    table.host("largest_in_regions", |call| {
        if holds_f64(call)? { pool_largest::<f64>(call) } else { pool_largest::<f32>(call) }
    });
    table.host("samples_in_regions", |call| {
        if holds_f64(call)? { pool_aligned::<f64>(call) } else { pool_aligned::<f32>(call) }
    });
}

fn holds_f64(call: &HostCall<'_>) -> Result<bool> {
    Ok(call.tensor(0)?.dtype() == DataType::F64)
}

fn max_roi_pool(op: &mut Operator<'_>) -> Lowered {
    let (x, regions, bins) = (op.input(0)?, op.input(1)?, op.attr("pooled_shape")?);
    let fits = matches!(&op.dims(regions)[..], [_, numbers] if op.fixed(numbers)? == 5);
    ensure!(fits, Shape, "each region must be an image and 4 coordinates, but they are {}", op.type_of(regions));
    let (images, corners) = (op.slice(regions, 1, Span::new(0, 1))?, op.slice(regions, 1, Span::new(1, 4))?);
    lower(op, "largest_in_regions", op.forward(&["spatial_scale"]), [x, corners, images], bins)
}

fn roi_align(op: &mut Operator<'_>) -> Lowered {
    let inputs = [op.input(0)?, op.input(1)?, op.input(2)?];
    let bins = vec![op.attr_or("output_height", 1)?, op.attr_or("output_width", 1)?];
    let usual = if op.version() < 16 { "output_half_pixel" } else { "half_pixel" };
    let half_pixel = match op.attr_or("coordinate_transformation_mode", usual)? {
        "half_pixel" => true,
        "output_half_pixel" => false,
        other => bail!(Model, "{other:?} is not a transformation of coordinates"),
    };
    let mut attributes = op.forward(&["mode", "sampling_ratio", "spatial_scale"]);
    attributes.insert("half_pixel".into(), Attribute::Int(half_pixel.into()));
    lower(op, "samples_in_regions", attributes, inputs, bins)
}

fn lower(
    op: &mut Operator<'_>,
    name: &str,
    mut attributes: Attributes,
    [x, corners, images]: [Value; 3],
    bins: Vec<i64>,
) -> Lowered {
    let ([_, channels, _, _], [regions, _]) = (&op.dims(x)[..], &op.dims(corners)[..]) else {
        bail!(Shape, "the input must have 4 axes, and the regions 2");
    };
    let (&[rows, columns], dtype) = (&bins[..], op.dtype(x)) else {
        bail!(Model, "the bins {bins:?} must be 2 numbers")
    };
    let few = bins.iter().all(|count| (1..=MOST_SAMPLES as i64).contains(count));
    ensure!(few, Model, "the bins {bins:?} must be from 1 to {MOST_SAMPLES}");
    let float = real_type(dtype);
    let pooled = Type::Tensor(float, vec![regions.clone(), rows.into(), columns.into(), channels.clone()]);
    attributes.insert("bins".into(), bins.into());
    // With the channels last, each sample is worked out once for all of them.
    let x = op.move_axis(x, 1, 3)?;
    let inputs = [op.cast(x, float)?, op.cast(corners, float)?, op.cast(images, DataType::I64)?];
    let pooled = op.host(name, attributes, &inputs, vec![pooled])?[0];
    let pooled = op.move_axis(pooled, 3, 1)?;
    Ok(op.cast(pooled, dtype)?)
}

/// One axis of a region, in elements of the input.
struct Extent<T> {
    start: T,
    end: T,
    bins: usize,
    /// The size of the input.
    size: usize,
}

/// One image, with the channels last.
struct Pixels<'a, T> {
    elements: &'a [T],
    width: usize,
    channels: usize,
}

impl<T> Pixels<'_, T> {
    fn at(&self, row: usize, column: usize) -> &[T] {
        &self.elements[(row * self.width + column) * self.channels..][..self.channels]
    }
}

/// Cuts both axes of each region into bins with `divide`. `pool` gets a bin of each axis, and its channels as zeros.
fn pool_regions<T: Element + Float, Bin>(
    call: &HostCall<'_>,
    divide: impl Fn(Extent<T>) -> Result<Vec<Bin>> + Sync,
    pool: impl Fn(&Pixels<'_, T>, &Bin, &Bin, &mut [T]) + Sync,
) -> Result<Vec<Datum>>
where
    f64: AsPrimitive<T>,
{
    let (x, corners, images) = (call.tensor(0)?, call.tensor(1)?, call.tensor(2)?.as_slice::<i64>()?);
    let (bins, scale): (Vec<usize>, T) =
        (call.settings.get("bins")?, call.settings.get_or("spatial_scale", 1.0)?.as_());
    let (&[batch, height @ (1..), width @ (1..), channels], &[rows, columns]) = (x.shape(), &bins[..]) else {
        bail!(Shape, "an input of {:?} cannot be pooled into {bins:?} bins", x.shape());
    };
    let fits = corners.shape() == [images.len(), 4];
    ensure!(fits, Shape, "{} regions of 4 coordinates were expected, not {:?}", images.len(), corners.shape());
    ensure!(rows.max(columns) <= MOST_SAMPLES, Limit, "a region has more than {MOST_SAMPLES} bins along an axis");
    let mut pooled = Array::zeroed(x.dtype(), &[images.len(), rows, columns, channels])?;
    let (x, corners, length) =
        (x.as_slice::<T>()?, corners.as_slice::<T>()?.as_chunks::<4>().0, pooled.count() / images.len().max(1));
    call.fill_rows(pooled.as_mut_slice()?, [length, length], |region, results| {
        let (image, [left, top, right, bottom]) =
            (images[region], corners[region].map(|coordinate| coordinate * scale));
        ensure!((0..batch as i64).contains(&image), Value, "a region lies in image {image} of {batch}");
        let pixels = Pixels { elements: &x[image as usize * height * width * channels..], width, channels };
        let rows = divide(Extent { start: top, end: bottom, bins: rows, size: height })?;
        let columns = divide(Extent { start: left, end: right, bins: columns, size: width })?;
        let bins = rows.iter().flat_map(|row| columns.iter().map(move |column| (row, column)));
        bins.zip(results.chunks_mut(channels)).for_each(|((row, column), results)| pool(&pixels, row, column, results));
        Ok(())
    })?;
    Ok(vec![pooled.into()])
}

/// The largest element of each bin, whose edges are rounded outward; zero for a bin outside the input.
fn pool_largest<T: Element + Float>(call: &HostCall<'_>) -> Result<Vec<Datum>>
where
    f64: AsPrimitive<T>,
{
    let divide = |Extent::<T> { start, end, bins, size }| {
        let step = (end.round() - start.round() + T::one()).max(T::one()) / (bins as f64).as_();
        let clip = |edge: T| (start.round() + edge).min((size as f64).as_()).to_usize().unwrap_or(0).min(size);
        let edge = |bin: usize| step * (bin as f64).as_();
        Ok((0..bins).map(|bin| clip(edge(bin).floor())..clip(edge(bin + 1).ceil())).collect())
    };
    pool_regions(call, divide, |pixels, rows: &Range<usize>, columns, results| {
        let elements =
            rows.clone().flat_map(|row| columns.clone().map(move |column| (T::one(), pixels.at(row, column))));
        keep_largest(results, elements, false);
    })
}

/// The largest of the weighted pixels, and of the zeros in `results` if they `count`.
fn keep_largest<'a, T: Float + 'a>(results: &mut [T], pixels: impl Iterator<Item = (T, &'a [T])>, mut count: bool) {
    for (weight, pixel) in pixels {
        results
            .iter_mut()
            .zip(pixel)
            .for_each(|(most, &x)| *most = if count { most.max(weight * x) } else { weight * x });
        count = true;
    }
}

/// The samples along one axis of a bin.
struct Samples<T> {
    /// The two neighbours, with their weights, of each sample that touches the input. The others count as zero.
    inside: Vec<[(usize, T); 2]>,
    count: usize,
}

/// The mean of bilinear samples in each bin, or the largest of their weighted corners.
fn pool_aligned<T: Element + Float>(call: &HostCall<'_>) -> Result<Vec<Datum>>
where
    f64: AsPrimitive<T>,
{
    let (half_pixel, ratio): (bool, usize) =
        (call.settings.get("half_pixel")?, call.settings.get_or("sampling_ratio", 0)?);
    let mode = call.settings.get_or("mode", "avg")?;
    ensure!(matches!(mode, "avg" | "max"), Model, "{mode:?} is not a mode of pooling");
    let (float, half, averages) = (|number: usize| -> T { (number as f64).as_() }, 0.5.as_(), mode == "avg");
    let divide = |Extent::<T> { start, end, bins, size }| {
        let (start, length) = if half_pixel {
            (start - half, (end - half) - (start - half))
        } else {
            (start, (end - start).max(T::one()))
        };
        let step = length / float(bins);
        let count = if ratio > 0 { ratio } else { step.ceil().max(T::zero()).to_usize().unwrap_or(usize::MAX) };
        let few = count.saturating_mul(bins) <= MOST_SAMPLES;
        ensure!(few, Limit, "a region needs more than {MOST_SAMPLES} samples along an axis");
        let neighbours = |at: T| {
            let at = at.max(T::zero()).min(float(size - 1));
            let low = at.to_usize().unwrap_or(0).min(size - 1);
            [(low, T::one() - at.fract()), ((low + 1).min(size - 1), at.fract())]
        };
        let samples = |bin| {
            let places = (0..count).map(|i| start + float(bin) * step + (float(i) + half) * step / float(count));
            Samples {
                inside: places.filter(|&at| at >= -T::one() && at <= float(size)).map(neighbours).collect(),
                count,
            }
        };
        Ok((0..bins).map(samples).collect())
    };
    pool_regions(call, divide, |pixels, rows: &Samples<T>, columns, results| {
        let corners = rows.inside.as_flattened().iter().flat_map(|&(row, down)| {
            columns.inside.as_flattened().iter().map(move |&(column, across)| (down * across, pixels.at(row, column)))
        });
        let count = rows.count * columns.count;
        if !averages {
            return keep_largest(results, corners, rows.inside.len() * columns.inside.len() < count);
        }
        for (weight, pixel) in corners {
            results.iter_mut().zip(pixel).for_each(|(sum, &x)| *sum = *sum + weight * x);
        }
        results.iter_mut().for_each(|sum| *sum = *sum / float(count.max(1)));
    })
}
