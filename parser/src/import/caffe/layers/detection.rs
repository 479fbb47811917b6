//! The layers of SSD detectors. A box is `[left, top, right, bottom]`, in fractions of the image.

use saber::{Array, DataType, Result, bail, ensure};

use super::{Layer, Table};
use crate::import::assembly::check_operand_count;
use crate::import::settings::Settings;
use crate::import::value::{Value, call};
use crate::import::vocabulary::{concat, floats, int, ints, iota, stack};

/// The score of a candidate that is out of the running.
const DROPPED: f64 = f64::NEG_INFINITY;

pub(super) fn register(table: &mut Table) {
    table.add("DetectionOutput", detection_output);
    table.add("PriorBox", prior_box);
}

/// `[1, 2, boxes * 4]`: the boxes around each cell of the first bottom, and then their variances.
fn prior_box(layer: &mut Layer) -> Result<Value> {
    let (cells, settings) = (layer.x()?, layer.settings("prior_box")?);
    let given = |names: &str| -> Result<_> {
        Ok(settings.optional::<f32>(names)?.filter(|&size| size > 0.0).map(|size| floats([size])))
    };
    let (reaches, mut edges) = (prior_reaches(&settings)?, Vec::new());
    for (axis, side, reaches) in [(3, "w", &reaches[0]), (2, "h", &reaches[1])] {
        let image = match given(&format!("img_{side}|img_size"))? {
            Some(size) => size,
            None => layer.input(1)?.size(axis).cast(DataType::F32),
        };
        let step = given(&format!("step_{side}|step"))?.unwrap_or(&image / cells.size(axis).cast(DataType::F32));
        let centres = (iota(&cells.size(axis)).cast(DataType::F32) + settings.get_or("offset", 0.5)?) * step;
        let centres = centres.with_trailing_axes(4 - axis);
        let shape = concat([&cells.sizes(2, 4), &ints([1])], 0);
        edges.push([&centres - reaches, &centres + reaches].map(|edge| (edge / &image).expand(&shape)));
    }
    let corners = [0, 1].map(|corner| edges.iter().map(move |edges| edges[corner].clone()));
    let boxes = stack(&corners.into_iter().flatten().collect::<Vec<_>>(), 3);
    let boxes = if settings.get_or("clip", false)? { boxes.clamp(0.0, 1.0) } else { boxes };
    let variances = settings.list("variance")?;
    let variances = floats(if variances.is_empty() { vec![0.1] } else { variances }).expand(&boxes.shape());
    layer.top_rank = 3;
    Ok(stack(&[boxes, variances], 0).reshape([1, 2, -1]))
}

/// Half the width and half the height of each box of a cell, in pixels.
fn prior_reaches(settings: &Settings) -> Result<[Value; 2]> {
    let (smallest, largest) = (settings.list::<f32>("min_size")?, settings.list::<f32>("max_size")?);
    ensure!(!smallest.is_empty(), Model, "the setting min_size is missing");
    let (listed, flips, mut ratios) =
        (settings.list::<f32>("aspect_ratio")?, settings.get_or("flip", true)?, vec![1.0]);
    check_operand_count(smallest.len() + listed.len())?;
    for ratio in listed {
        if ratios.iter().all(|known| (ratio - known).abs() >= 1e-6) {
            ratios.extend([ratio].into_iter().chain(flips.then(|| ratio.recip())));
        }
    }
    let mut boxes = Vec::new();
    for (position, &size) in smallest.iter().enumerate() {
        boxes.push([size; 2]);
        boxes.extend(largest.get(position).map(|largest| [(size * largest).sqrt(); 2]));
        boxes.extend(ratios[1..].iter().map(|ratio| [size * ratio.sqrt(), size / ratio.sqrt()]));
    }
    Ok([0, 1].map(|side| floats(boxes.iter().map(|sizes| sizes[side] / 2.0))))
}

/// `[images, priors, 4]`: the priors, moved by the offsets in the first bottom.
fn decode(layer: &Layer, settings: &Settings) -> Result<Value> {
    let (mut offsets, priors) = (layer.x()?.reshape([0, -1, 4]), layer.input(2)?.slice(0, 0, 1).reshape([2, -1, 4]));
    if !settings.get_or("variance_encoded_in_target", false)? {
        offsets = offsets * priors.slice(0, 1, 2);
    }
    let priors = priors.slice(0, 0, 1);
    let (low, high) = (priors.slice(2, 0, 2), priors.slice(2, 2, 4));
    let sizes = &high - &low;
    let boxes = match &*settings.word("code_type", "CORNER")? {
        "CORNER" | "1" => priors + offsets,
        "CENTER_SIZE" | "2" => {
            let centres = offsets.slice(2, 0, 2) * &sizes + (low + high) * 0.5;
            let reaches = offsets.slice(2, 2, 4).apply("Exp") * sizes * 0.5;
            concat([&(&centres - &reaches), &(&centres + &reaches)], 2)
        }
        "CORNER_SIZE" | "3" => priors + offsets * concat([&sizes, &sizes], 2),
        other => bail!(Unsupported, "the code_type {other} is not supported"),
    };
    Ok(if settings.get_or("clip", false)? { boxes.clamp(0.0, 1.0) } else { boxes })
}

/// The best `count` scores along the last axis, and their positions. A negative count takes all.
fn best(scores: &Value, count: i64) -> Vec<Value> {
    let all = scores.size(-1);
    call("TopK", [scores, &if count < 0 { all } else { call("Min", [&ints([count]), &all]) }]).outputs(2)
}

/// `[detections, 3]`: the image, class and prior of each box that overlaps no better one of its class.
fn suppress(boxes: &Value, scores: &Value, settings: &Settings) -> Result<Value> {
    let (suppression, dropped) = (settings.group("nms_param")?, scores.scalar(DROPPED));
    ensure!(suppression.get_or("eta", 1.0)? == 1.0, Unsupported, "an eta other than 1 is not supported");
    let is_background = call("Equal", [&iota(&scores.size(1)), &int(settings.get_or("background_label_id", 0)?)]);
    let top = best(scores, suppression.get_or("top_k", -1)?);
    let contenders = call("Where", [&is_background.with_trailing_axes(1), &dropped, &top[0]]);
    let scores = call("ScatterElements", [&dropped.expand(&scores.shape()), &top[1], &contenders]).with("axis", -1);
    let overlap = Array::scalar(suppression.get_or("nms_threshold", 0.3_f32)?).into();
    let least = Array::scalar(settings.get_or("confidence_threshold", f32::MIN)?).into();
    Ok(call("NonMaxSuppression", [boxes, &scores, &int(i64::MAX), &overlap, &least]))
}

/// `[1, 1, rows, 7]`: the image, class, score and box of each detection, by image and falling score, and then zeros.
fn detection_output(layer: &mut Layer) -> Result<Value> {
    let settings = layer.settings("detection_output")?;
    ensure!(settings.get_or("share_location", true)?, Unsupported, "a box for each class is not supported");
    let boxes = decode(layer, &settings)?;
    let scores = layer.input(1)?.reshape([0, -1, settings.get("num_classes")?]).transpose([0, 2, 1]);
    let found = suppress(&boxes, &scores, &settings)?;
    let (scores, boxes) =
        (call("GatherND", [&scores, &found]), call("GatherND", [&boxes, &found.gather(&ints([0, 2]), 1)]));
    let rows = concat([&found.slice(1, 0, 2).cast(DataType::F32), &scores.with_trailing_axes(1), &boxes], 1);

    let (images, most, dropped) = (layer.x()?.size(0), settings.get_or("keep_top_k", -1)?, scores.scalar(DROPPED));
    let belongs = call("Equal", [&iota(&images).with_trailing_axes(1), &found.gather(&int(0), 1)]);
    let top = best(&call("Where", [&belongs, &scores, &dropped]), most);
    let rows = rows.gather(&call("Compress", [&top[1], &call("Greater", [&top[0], &dropped]).reshape([-1])]), 0);

    let length = if most < 0 { call("Max", [&rows.size(0), &ints([1])]) } else { images * ints([most]) };
    let spare = concat([&ints([0, 0]), &(length - rows.size(0)), &ints([0])], 0);
    layer.top_rank = 4;
    Ok(call("Pad", [&rows, &spare]).unsqueeze([0, 1]))
}
