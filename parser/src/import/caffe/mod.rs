//! Caffe: the layers in a `.prototxt`, and their weights in a `.caffemodel`.

mod layer;
mod layers;
mod text;
mod weights;

use std::collections::HashMap;

use saber::{Context, DataType, Result, ensure};

use self::layer::Layer;
use self::weights::Weights;
use super::Clues;
use super::assembly::{Assembly, check_operand_count};
use super::settings::Settings;
use super::table::Table;
use super::value::{Call, Value};
use crate::Model;
use crate::storage::Store;

const DOMAIN: &str = "caffe";

/// Whether a file is a `.caffemodel`. It has no magic number, but opens with the net's name or with a layer.
pub(super) fn recognizes(clues: &Clues, store: &Store) -> bool {
    let opens_so = matches!(clues.start[..], [0x0a, ..] | [0xa2, 0x06, ..]);
    clues.name.ends_with(".caffemodel") || opens_so && Weights::read(store).is_ok_and(|weights| !weights.is_empty())
}

pub(super) fn read(prototxt: &Store, caffemodel: &Store) -> Result<Model> {
    let description = text::parse(&prototxt.read(0..prototxt.len())?).within(|| "the prototxt")?;
    ensure!(
        description.raw("layers").is_empty(),
        Unsupported,
        "the prototxt has the older form, with `layers` for `layer`; convert it with Caffe's upgrade_net_proto_text"
    );
    let (mut layers, mut writes) = (Vec::new(), Vec::new());
    for layer in description.list::<Settings>("layer")? {
        if runs_in_inference(&layer)? {
            writes.extend(layer.list::<String>("top")?.into_iter().filter(|_| !is_input(&layer)));
            layers.push(layer);
        }
    }
    ensure!(!layers.is_empty(), Format, "the prototxt has no layer");
    let mut net = Net {
        assembly: Assembly::new(DOMAIN, &writes),
        table: layers::table(),
        weights: Weights::read(caffemodel)?,
        ranks: HashMap::new(),
        unread: Vec::new(),
    };
    net.declare(&description.list::<String>("input")?, header_shapes(&description)?)?;
    for layer in &layers {
        let name = layer.word("name", "")?;
        net.add(&name, layer).within(|| format!("layer {name:?}"))?;
    }
    net.assembly.finish(&net.unread)
}

fn is_input(layer: &Settings) -> bool {
    layer.get::<String>("type").is_ok_and(|kind| kind == "Input")
}

/// Follows a layer's rules for the phase `TEST`, with no stage.
fn runs_in_inference(layer: &Settings) -> Result<bool> {
    let holds = |rules| -> Result<bool> {
        let phases = layer.list::<Settings>(rules)?.into_iter().filter(|rule| rule.raw("stage").is_empty());
        let phases = phases.map(|rule| rule.word("phase", "TEST")).collect::<Result<Vec<_>>>()?;
        Ok(phases.iter().any(|phase| matches!(&**phase, "TEST" | "1")))
    };
    Ok((layer.raw("include").is_empty() || holds("include")?) && !holds("exclude")?)
}

fn shapes(settings: &Settings, name: &str) -> Result<Vec<Vec<i64>>> {
    settings.list::<Settings>(name)?.iter().map(|shape| shape.list("dim")).collect()
}

/// The shapes of the inputs that are declared ahead of the layers.
fn header_shapes(description: &Settings) -> Result<Vec<Vec<i64>>> {
    let sizes = description.list::<i64>("input_dim")?;
    Ok(sizes.chunks(4).map(Vec::from).chain(shapes(description, "input_shape")?).collect())
}

/// A net whose layers are being translated.
struct Net {
    assembly: Assembly,
    table: Table<Layer>,
    weights: Weights,
    ranks: HashMap<String, i64>,
    /// The blobs that no layer has read since they were written. In the end they are the outputs.
    unread: Vec<String>,
}

impl Net {
    /// One shape may serve all the inputs. With none, they are images.
    fn declare(&mut self, inputs: &[String], shapes: Vec<Vec<i64>>) -> Result<()> {
        for (position, input) in inputs.iter().enumerate() {
            let shape = shapes.get(position).or(shapes.first()).map_or(&[-1; 4][..], |shape| shape);
            self.assembly.input(input, DataType::F32, shape, false)?;
            self.ranks.insert(input.clone(), shape.len() as i64);
        }
        Ok(())
    }

    fn add(&mut self, name: &str, fields: &Settings) -> Result<()> {
        let (kind, bottoms, tops): (String, Vec<String>, Vec<String>) =
            (fields.get("type")?, fields.list("bottom")?, fields.list("top")?);
        if is_input(fields) {
            return self.declare(&tops, shapes(&fields.group("input_param")?, "shape")?);
        }
        check_operand_count(bottoms.len() + tops.len())?;
        let inputs = bottoms.iter().map(|bottom| self.assembly.read(bottom)).collect::<Result<_>>()?;
        let ranks = bottoms.iter().map(|bottom| self.ranks.get(bottom).copied().unwrap_or_default()).collect();
        let mut layer = Layer::new(fields.clone(), inputs, ranks, tops.len(), self.weights.of(name)?);
        let values = match self.table.get(&kind) {
            Some(translate) => translate(&mut layer)?,
            None => untranslated(kind, &layer)?,
        };
        ensure!(values.len() == tops.len(), Model, "it gives {} blobs, but has {} tops", values.len(), tops.len());
        self.assembly.define(name, &tops, values);
        self.ranks.extend(tops.iter().map(|top| (top.clone(), layer.top_rank)));
        self.unread.retain(|blob| !bottoms.contains(blob) && !tops.contains(blob));
        self.unread.extend(tops);
        Ok(())
    }
}

/// A node that a user's own operator can serve. It reads the bottoms and then the weights.
fn untranslated(operator: String, layer: &Layer) -> Result<Vec<Value>> {
    let mut inputs = layer.inputs.clone();
    for position in 0..layer.blob_count() {
        inputs.push(layer.blob(position)?.as_stored()?);
    }
    let mut attributes = layer.fields.attributes();
    attributes.retain(|name, _| name.contains("_param."));
    Ok(Call { domain: DOMAIN, operator, inputs, attributes, outputs: layer.top_count }.into_outputs())
}
