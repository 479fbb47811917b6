//! Interpolation.

use saber::{Result, ensure};

use super::{Operation, Table};
use crate::import::value::{Value, call};
use crate::import::vocabulary::{floats, ints};

pub(super) fn register(table: &mut Table) {
    table.add("bicubic_interp|bicubic_interp_v2", |op| interpolate(op, "cubic"));
    table.add("bilinear_interp|bilinear_interp_v2", |op| interpolate(op, "linear"));
    table.add("grid_sampler|grid_sample", grid_sample);
    table.add("nearest_interp|nearest_interp_v2", |op| interpolate(op, "nearest"));
}

fn interpolate(op: &Operation, mode: &str) -> Result<Value> {
    ensure!(op.rank()? == 4, Unsupported, "only images of 4 axes can be interpolated");
    let aligns_corners = op.get_or("align_corners", true)?;
    let mapping = match mode {
        _ if aligns_corners => "align_corners",
        "linear" if op.get_or("align_mode", 1)? == 0 => "pytorch_half_pixel",
        "cubic" => "pytorch_half_pixel",
        _ => "asymmetric",
    };
    let [scales, sizes] = target(op)?;
    op.channels_first(|x| {
        let resized = call("Resize", [&x, &Value::Absent, &scales, &sizes]).with("axes", vec![2, 3]).with("mode", mode);
        let rounding = if aligns_corners { "round_prefer_ceil" } else { "floor" };
        Ok(resized.with("coordinate_transformation_mode", mapping).with("nearest_mode", rounding))
    })
}

/// Either the scales or the sizes, from the first of their sources that is given.
fn target(op: &Operation) -> Result<[Value; 2]> {
    for slot in [(2, "SizeTensor"), (1, "OutSize")] {
        if op.optional_input(slot)?.is_some() {
            return Ok([Value::Absent, op.integers(slot)?]);
        }
    }
    let mut scales = op.constants::<f32>((3, "Scale"))?;
    if scales.is_empty() {
        scales = op.list("scale")?;
    }
    Ok(match scales[..] {
        [scale] if scale > 0.0 => [floats([scale; 2]), Value::Absent],
        [height, width] if height > 0.0 => [floats([height, width]), Value::Absent],
        _ => [Value::Absent, ints([op.get("out_h")?, op.get("out_w")?])],
    })
}

fn grid_sample(op: &mut Operation) -> Result<Value> {
    Ok(call("GridSample", [&op.x()?, &op.input((1, "Grid"))?])
        .with("mode", if op.word("mode", "")? == "nearest" { "nearest" } else { "linear" })
        .with("padding_mode", &*op.word("padding_mode", "zeros")?)
        .with("align_corners", op.get_or("align_corners", 1)?))
}
