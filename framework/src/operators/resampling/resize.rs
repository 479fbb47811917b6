//! Resize and Upsample: a gather or a resampling of each axis, by tables that follow from the sizes alone.

use saber::{DataType, Primitive, Reduction, Result, Scalar, Unary, bail, ensure};

use super::filter::{Filter, USUAL_CUBIC, narrow};
use super::grid::size_as;
use crate::build::Builder;
use crate::graph::{Dim, Span, Value};
use crate::lower::{Lowered, Operator};
use crate::operators::arguments;
use crate::operators::casts::real_type;
use crate::operators::operands::{along, with_sizes};

/// The product of a size and a multiple of `1 / EXACT_STEPS` is taken to be exact in `f32`.
const EXACT_STEPS: i64 = 64;

/// One axis that is resized.
struct Axis<'a> {
    number: usize,
    /// The size in the input.
    size: Dim,
    /// The size in the output.
    length: Dim,
    /// Set where it is not simply `length / size`.
    scale: Option<f64>,
    /// The start and end of the crop, as fractions of the axis.
    crop: Option<[Value; 2]>,
    /// How the nearest element is found.
    rounding: &'a str,
    /// How much antialiasing widens the filter.
    stretch: f64,
}

/// The scalars that the coordinate of an output element in the input is computed from.
struct Place<'a> {
    index: Scalar<'a>,
    size: Scalar<'a>,
    length: Scalar<'a>,
    scale: Scalar<'a>,
    start: Scalar<'a>,
    end: Scalar<'a>,
}

type Transformation = for<'a> fn(Place<'a>) -> Scalar<'a>;

fn transformation(name: &str) -> Result<Transformation> {
    Ok(match name {
        "asymmetric" => |p| p.index / p.scale,
        "half_pixel" => |p| (p.index + 0.5) / p.scale - 0.5,
        "half_pixel_symmetric" => {
            |p| p.size / 2 * (1.0 - p.length / (p.scale * p.size)) + (p.index + 0.5) / p.scale - 0.5
        }
        "pytorch_half_pixel" => |p| p.length.gt(1).select((p.index + 0.5) / p.scale - 0.5, 0),
        "tf_half_pixel_for_nn" => |p| (p.index + 0.5) / p.scale,
        "align_corners" => |p| p.index * (p.size - 1) / (p.length - 1).max(1),
        "tf_crop_and_resize" => |p| {
            let spread = p.start * (p.size - 1) + p.index * (p.end - p.start) * (p.size - 1) / (p.length - 1);
            p.length.gt(1).select(spread, (p.start + p.end) * 0.5 * (p.size - 1))
        },
        other => bail!(Model, "{other:?} is not a transformation of coordinates"),
    })
}

impl Axis<'_> {
    fn new(number: usize, size: &Dim, length: &Dim) -> Result<Self> {
        let (size, length) = (size.clone(), length.as_size()?);
        Ok(Self { number, size, length, scale: None, crop: None, rounding: "round_prefer_floor", stretch: 1.0 })
    }

    /// For each element of the output, its coordinate in the input.
    fn coordinates(&self, graph: &mut Builder, transformation: Transformation, float: DataType) -> Result<Value> {
        let (index, size, length) = (graph.iota(&self.length, 0)?, graph.size(&self.size)?, graph.size(&self.length)?);
        let [start, end] = self.crop.unwrap_or([graph.size(0)?, graph.size(1)?]);
        graph.map([index, size, length, start, end], |scalars| {
            let [index, size, length, start, end] = scalars.map(|scalar| scalar.cast(float));
            let scale = self.scale.map_or(length / size, |scale| size.constant(scale));
            transformation(Place { index, size, length, scale, start, end })
        })
    }

    /// The index of the element that is nearest to each of the whole numbers `at`.
    fn clamped(&self, graph: &mut Builder, at: Value) -> Result<Value> {
        let last = graph.size(&self.size - 1)?;
        graph.map([at, last], |[at, last]| at.cast(DataType::I64).min(last).max(0))
    }

    /// Whether each of `at` lies from the first element to the last.
    fn contains(&self, graph: &mut Builder, at: Value) -> Result<Value> {
        let size = size_as(graph, &self.size, graph.dtype(at))?;
        graph.map([at, size], |[at, size]| at.ge(0) & at.le(size - 1))
    }
}

/// The `legacy` forms, Upsample and the Resize of opset 10, take only scales and align the first elements.
pub(super) fn resize(op: &mut Operator<'_>, legacy: bool) -> Lowered {
    let x = op.input(0)?;
    let filter = Filter::named(op.attr_or("mode", "nearest")?, op.attr_or("cubic_coeff_a", USUAL_CUBIC)?)?;
    let mapping = op.attr_or("coordinate_transformation_mode", if legacy { "asymmetric" } else { "half_pixel" })?;
    let rounding = op.optional_attr("nearest_mode")?;
    let (antialias, exclude_outside) = (op.attr_or("antialias", false)?, op.attr_or("exclude_outside", false)?);
    let (transformation, extrapolation) = (transformation(mapping)?, op.attr_or("extrapolation_value", 0.0)?);
    let mut axes = listed_axes(op, x, legacy)?;
    if op.optional_datum(1).is_some() && mapping == "tf_crop_and_resize" && !legacy {
        read_crops(op, &mut axes)?;
    }
    axes.retain(|axis| axis.length != axis.size || axis.scale.is_some_and(|scale| scale != 1.0) || axis.crop.is_some());
    axes.sort_by_key(|axis| axis.number);
    for axis in &mut axes {
        let legacy_rounding = if axis.scale < Some(1.0) { "ceil" } else { "floor" };
        axis.rounding = rounding.unwrap_or(if legacy { legacy_rounding } else { axis.rounding });
        if antialias && filter != Filter::Nearest {
            axis.stretch = stretch(op, axis)?;
        }
    }
    Ok(apply(op, x, &axes, Method { filter, transformation, exclude_outside, extrapolation })?)
}

/// Gives the last axes of `x` these lengths, with the centres of the elements aligned.
pub fn resize_to(graph: &mut Builder, x: Value, lengths: &[Dim], filter: Filter) -> Result<Value> {
    let dims = graph.dims(x);
    let Some(first) = dims.len().checked_sub(lengths.len()) else {
        bail!(Shape, "cannot resize {dims:?} to {lengths:?}")
    };
    let changed = (first..).zip(lengths).filter(|&(number, length)| dims[number] != *length);
    let axes = changed.map(|(number, length)| Axis::new(number, &dims[number], length)).collect::<Result<Vec<_>>>()?;
    let transformation = transformation("half_pixel")?;
    apply(graph, x, &axes, Method { filter, transformation, exclude_outside: false, extrapolation: 0.0 })
}

/// What all the axes of one resize share.
struct Method {
    filter: Filter,
    transformation: Transformation,
    exclude_outside: bool,
    extrapolation: f64,
}

/// `axes` are in ascending order.
fn apply(graph: &mut Builder, x: Value, axes: &[Axis<'_>], method: Method) -> Result<Value> {
    let Method { filter, transformation, exclude_outside, extrapolation } = method;
    if axes.is_empty() {
        return Ok(x);
    }
    // Which element is nearest at a tie depends on rounding errors, and other engines make those of `f32`.
    let float = if filter == Filter::Nearest { DataType::F32 } else { DataType::F64 };
    let coordinates =
        axes.iter().map(|axis| axis.coordinates(graph, transformation, float)).collect::<Result<Vec<_>>>()?;
    let (rank, dtype) = (graph.rank(x), graph.dtype(x));
    let mut y = if filter == Filter::Nearest {
        let mut operands = vec![x];
        for (axis, &at) in axes.iter().zip(&coordinates) {
            let whole = round(graph, at, axis.rounding)?;
            let indices = axis.clamped(graph, whole)?;
            operands.push(along(graph, indices, &axis.length, axis.number, rank)?);
        }
        graph.compute(Primitive::Gather { axes: axes.iter().map(|axis| axis.number).collect() }, &operands)?
    } else {
        let mut y = graph.cast(x, real_type(dtype))?;
        // The innermost first: outer axes that are listed only because the run decides them then see the final size.
        for (axis, &at) in axes.iter().zip(&coordinates).rev() {
            y = Interpolation { filter, stretch: axis.stretch, exclude_outside }.apply(graph, y, axis, at)?;
        }
        narrow(graph, y, dtype)?
    };
    for (axis, &at) in axes.iter().zip(&coordinates).filter(|(axis, _)| axis.crop.is_some()) {
        let inside = axis.contains(graph, at)?;
        let inside = graph.with_trailing_axes(inside, rank - 1 - axis.number)?;
        y = graph.map([inside, y], |[inside, y]| inside.select(y, extrapolation))?;
    }
    Ok(y)
}

/// The axes that the scales or sizes speak of, in their order.
fn listed_axes(op: &mut Operator<'_>, x: Value, legacy: bool) -> Lowered<Vec<Axis<'static>>> {
    let (dims, policy) = (op.dims(x), op.attr_or("keep_aspect_ratio_policy", "stretch")?);
    let numbers = arguments::axes(&op.attr_or("axes", (0..dims.len() as i64).collect::<Vec<_>>())?, dims.len())?;
    let position = if legacy { 1 } else { 2 };
    let mut scales: Vec<f64> = match op.optional_datum(position) {
        Some(_) => op.constant(position)?.numbers().map(|scale| scale.float()).collect(),
        None => op.attr_or("scales", Vec::new())?,
    };
    let mut lengths = if !legacy && op.optional_datum(3).is_some() { op.sizes(3)? } else { Vec::new() };
    let one_list = (scales.is_empty() || lengths.is_empty()) && scales.len() + lengths.len() == numbers.len();
    ensure!(one_list, Model, "either the scales or the sizes must be given, for {} axes", numbers.len());

    let sizes: Vec<_> = numbers.iter().map(|&number| &dims[number]).collect();
    if lengths.is_empty() {
        lengths = sizes.iter().zip(&scales).map(|(size, &scale)| scaled(op, size, scale)).collect::<Result<_>>()?;
    } else if policy != "stretch" {
        let pick = match policy {
            "not_larger" => f64::min,
            "not_smaller" => f64::max,
            other => bail!(Model, "{other:?} is not a policy for the aspect ratio"),
        };
        let sizes = sizes.iter().map(|size| Ok(op.fixed(size)? as f64)).collect::<Lowered<Vec<_>>>()?;
        let ratios = lengths.iter().zip(&sizes).map(|(length, size)| Ok(op.fixed(length)? as f64 / size));
        let scale = ratios.collect::<Lowered<Vec<_>>>()?.into_iter().fold(f64::NAN, pick);
        lengths = sizes.iter().map(|size| Dim::from((scale * size).round() as i64)).collect();
        scales = vec![scale; sizes.len()];
    }
    let axes = numbers.iter().zip(lengths).enumerate().map(|(i, (&number, length))| {
        Ok(Axis { scale: scales.get(i).copied(), ..Axis::new(number, sizes[i], &length)? })
    });
    axes.collect()
}

/// `floor(size * scale)` in `f32`, where 10 × 0.7 rounds up to 7. No expression gives that rounding, so it is measured.
fn scaled(graph: &mut Builder, size: &Dim, scale: f64) -> Result<Dim> {
    ensure!(scale > 0.0 && scale.is_finite(), Value, "a scale must be positive, not {scale}");
    let steps = scale * EXACT_STEPS as f64;
    if steps.fract() != 0.0 {
        let size = size_as(graph, size, DataType::F32)?;
        let length = graph.map([size], |[size]| (size * scale).cast(DataType::I64))?;
        return Ok(graph.as_sizes(length).unwrap_or_else(|| graph.measure(length, 1)).remove(0));
    }
    // In lowest terms, so that equal sizes are equal expressions.
    let common = (steps as i64).trailing_zeros().min(EXACT_STEPS.ilog2());
    Ok(size * (steps as i64 >> common) / (EXACT_STEPS >> common))
}

/// Gives a crop to each axis that is not known to be kept whole.
fn read_crops(op: &mut Operator<'_>, axes: &mut [Axis<'_>]) -> Lowered<()> {
    let (region, count) = (op.input(1)?, axes.len());
    let region = with_sizes(op, "region of interest", region, &[(2 * count).into()])?;
    for (i, axis) in axes.iter_mut().enumerate() {
        let crop = [op.slice(region, 0, Span::new(i, 1))?, op.slice(region, 0, Span::new(count + i, 1))?];
        let whole = crop.map(|bound| op.as_number(bound).map(|bound| bound.float())) == [Some(0.0), Some(1.0)];
        axis.crop = (!whole).then_some(crop);
    }
    Ok(())
}

fn round(graph: &mut Builder, at: Value, mode: &str) -> Result<Value> {
    let (shift, function) = match mode {
        "round_prefer_floor" => (-0.5, Unary::Ceil),
        "round_prefer_ceil" => (0.5, Unary::Floor),
        "floor" => (0.0, Unary::Floor),
        "ceil" => (0.0, Unary::Ceil),
        other => bail!(Model, "{other:?} is not a way to find the nearest element"),
    };
    graph.map([at], |[at]| (at.cast(DataType::F64) + shift).unary(function))
}

fn stretch(op: &Operator<'_>, axis: &Axis<'_>) -> Lowered<f64> {
    let scale = match axis.scale {
        Some(scale) => scale,
        None => op.fixed(&axis.length)? as f64 / op.fixed(&axis.size)? as f64,
    };
    Ok(if scale < 1.0 && !axis.length.is(0) { scale.recip() } else { 1.0 })
}

/// A filter, and how it meets one axis.
struct Interpolation {
    filter: Filter,
    stretch: f64,
    exclude_outside: bool,
}

impl Interpolation {
    /// Reads `axis` of `x` at the coordinates `at`, by tables of `[taps, length]`.
    fn apply(&self, graph: &mut Builder, x: Value, axis: &Axis<'_>, at: Value) -> Result<Value> {
        let radius = (f64::from(self.filter.radius()) * self.stretch).ceil() as i64;
        let steps = graph.iota(Dim::from(radius) * 2, 1)?;
        let taps = graph.map([at, steps], |[at, step]| at.floor() + (step + (1 - radius)).cast(at.dtype()))?;
        let mut weights = graph.map([taps, at], |[tap, at]| self.filter.weight((tap - at) / self.stretch))?;
        if self.exclude_outside {
            let inside = axis.contains(graph, taps)?;
            weights = graph.map([inside, weights], |[inside, weight]| inside.select(weight, 0))?;
        }
        let (totals, float) = (graph.reduce(weights, Reduction::Sum, &[0])?, graph.dtype(x));
        let weights =
            graph.map([weights, totals], |[weight, total]| total.eq(0).select(weight, weight / total).cast(float))?;
        let indices = axis.clamped(graph, taps)?;
        graph.compute(Primitive::Resample { axis: axis.number }, &[x, indices, weights])
    }
}
