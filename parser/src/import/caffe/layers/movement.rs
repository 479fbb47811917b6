//! Layers that move, cut, join or resample blobs.

use saber::{MAX_RANK, Result, ensure};

use super::{Layer, Table};
use crate::import::value::{Value, call};
use crate::import::vocabulary::{axis_among, concat, floats, int, ints};

pub(super) fn register(table: &mut Table) {
    table.add("Concat", |layer| {
        Ok(concat(&layer.inputs, layer.axis(&layer.settings("concat")?, "concat_dim|axis", 1)?))
    });
    table.add("Crop", crop);
    table.add("Flatten", flatten);
    table.add("Interp", interpolate);
    table.add("Permute", permute);
    table.add("Reshape", reshape);
    table.add("ShuffleChannel", |layer| {
        Ok(layer.x()?.shuffle_channels(layer.settings("shuffle_channel")?.get_or("group", 1)?))
    });
    table.add("Silence", |_| Ok(Vec::new()));
    table.add("Slice", slice);
    table.add("Split", |layer| Ok(vec![layer.x()?; layer.top_count]));
    table.add("Tile", tile);
    table.add("Upsample", upsample);
}

/// Cuts the first bottom to the sizes of the second, from an axis on.
fn crop(layer: &mut Layer) -> Result<Value> {
    let settings = layer.settings("crop")?;
    let (axis, rank, mut offsets) = (layer.axis(&settings, "axis", 2)?, layer.rank(), settings.list("offset")?);
    if offsets.len() <= 1 {
        offsets.resize((rank - axis) as usize, offsets.first().copied().unwrap_or(0));
    }
    let (starts, sizes) = (ints(offsets), layer.input(1)?.sizes(axis, rank));
    Ok(call("Slice", [&layer.x()?, &starts, &(&starts + sizes), &ints(axis..rank)]))
}

fn flatten(layer: &mut Layer) -> Result<Value> {
    let settings = layer.settings("flatten")?;
    let (first, last) = (layer.axis(&settings, "axis", 1)?, layer.axis(&settings, "end_axis", -1)?);
    ensure!(first <= last, Model, "its end_axis lies before its axis");
    layer.top_rank -= last - first;
    Ok(if layer.top_rank == 2 && first == 1 { layer.x()?.apply("Flatten") } else { layer.x()?.join_axes(first, last) })
}

/// The axes that are not listed follow in their order.
fn permute(layer: &mut Layer) -> Result<Value> {
    let order = layer.settings("permute")?.list::<i64>("order")?;
    Ok(layer.x()?.transpose(order.iter().copied().chain((0..layer.rank()).filter(|axis| !order.contains(axis)))))
}

fn reshape(layer: &mut Layer) -> Result<Value> {
    let (settings, rank) = (layer.settings("reshape")?, layer.rank());
    let (sizes, start) = (settings.group("shape")?.list::<i64>("dim")?, settings.get_or("axis", 0)?);
    let (start, count) = (axis_among(start, rank + 1)?, settings.get_or("num_axes", -1)?);
    let end = if count == -1 { rank } else { start + count };
    ensure!((start..=rank).contains(&end) && sizes.len() <= MAX_RANK, Model, "its axes do not fit a bottom of {rank}");
    layer.top_rank = rank - (end - start) + sizes.len() as i64;
    let x = layer.x()?;
    Ok(if end - start == rank { x.reshape(sizes) } else { x.reshape_axes(start, end, &ints(sizes)) })
}

fn slice(layer: &mut Layer) -> Result<Vec<Value>> {
    let (x, settings) = (layer.x()?, layer.settings("slice")?);
    let (axis, points) = (layer.axis(&settings, "slice_dim|axis", 1)?, settings.list::<i64>("slice_point")?);
    if points.is_empty() {
        return Ok(x.apply("Split").with("axis", axis).outputs(layer.top_count));
    }
    let bounds = [&[0][..], &points, &[i64::MAX]].concat();
    Ok(bounds.windows(2).map(|bounds| x.slice(axis, bounds[0], bounds[1])).collect())
}

fn tile(layer: &mut Layer) -> Result<Value> {
    let settings = layer.settings("tile")?;
    let (tiled, tiles) = (layer.axis(&settings, "axis", 1)?, settings.get("tiles")?);
    Ok(call("Tile", [&layer.x()?, &ints((0..layer.rank()).map(|axis| if axis == tiled { tiles } else { 1 }))]))
}

/// The nearest neighbour of the YOLO forks. SegNet's layer of this name reads a mask.
fn upsample(layer: &mut Layer) -> Result<Value> {
    ensure!(layer.inputs.len() == 1, Unsupported, "upsampling by a mask is not supported");
    let scale = layer.settings("upsample")?.get_or("scale", 2.0)?;
    let resized = call("Resize", [&layer.x()?, &Value::Absent, &floats([1.0, 1.0, scale, scale])]);
    Ok(resized.with("coordinate_transformation_mode", "asymmetric").with("nearest_mode", "floor"))
}

/// The bilinear layer of DeepLab and PSPNet, which aligns the corners.
fn interpolate(layer: &mut Layer) -> Result<Value> {
    let (x, settings) = (layer.x()?, layer.settings("interp")?);
    let pads = (settings.get_or("pad_beg", 0)?, settings.get_or("pad_end", 0)?);
    ensure!(pads == (0, 0), Unsupported, "pad_beg and pad_end are not supported");
    let factor = |name| settings.get_or(name, 1_i64).map(int);
    let sizes = match (layer.inputs.get(1), settings.optional("height")?.filter(|&height| height > 0)) {
        (Some(other), _) => other.sizes(2, 4),
        (None, Some(height)) => ints([height, settings.get("width")?]),
        (None, None) => (x.sizes(2, 4) - 1.0) / factor("shrink_factor")? * factor("zoom_factor")? + 1.0,
    };
    let resized = call("Resize", [&x, &Value::Absent, &Value::Absent, &sizes]).with("axes", vec![2, 3]);
    Ok(resized.with("mode", "linear").with("coordinate_transformation_mode", "align_corners"))
}
