//! Inputs that take a camera's pixels.

use parser::{Attribute, Declared, Node, Port, Size, show_sizes};
use saber::{Array, DataType, Result, bail, ensure};

use super::{Document, Graph};
use crate::{Precision, Target};

impl<T: Target, P: Precision> Graph<T, P> {
    /// Makes an input of images take `u8` pixels as `[batch, height, width, channels]`, which is how the `image` crate
    /// holds them. The graph computes `(pixel / 255 - mean) / std`, with one `mean` and `std` for each channel.
    /// It must come before [`Graph::optimize`].
    pub fn image_input(&mut self, name: &str, mean: &[f32], std: &[f32]) -> Result<()> {
        self.document.image_input(name, mean, std)
    }
}

impl Document {
    fn image_input(&mut self, name: &str, mean: &[f32], std: &[f32]) -> Result<()> {
        self.expect_named("image_input")?;
        let inputs = self.inputs();
        let Port { name, declared } = &inputs.list[inputs.find(name)?];
        ensure!(!self.ties.contains_key(name), State, "input {name:?} is tied");
        ensure!(mean.len() == std.len(), Shape, "there are {} means and {} deviations", mean.len(), std.len());
        let are_usable = mean.iter().all(|mean| mean.is_finite()) && std.iter().all(|std| std.is_normal());
        ensure!(are_usable, Value, "the means {mean:?} and the deviations {std:?} must be finite, and no deviation 0");
        let (dtype, sizes) = match declared {
            Declared::Tensor(dtype, Some(sizes)) if dtype.is_float() && sizes.len() == 4 => (*dtype, sizes),
            _ => bail!(Type, "input {name:?} is not declared as floats with four axes"),
        };
        let channels = Size::Fixed(mean.len());
        let is_planar = match sizes[..] {
            _ if sizes[1] == channels => true,
            _ if sizes[3] == channels => false,
            [_, Size::Free(_), _, Size::Free(_) | Size::Fixed(5..)] => true,
            _ => {
                bail!(Shape, "input {name:?} takes {}, which has no axis of {} channels", show_sizes(sizes), mean.len())
            }
        };
        let as_pixels = |declared: &Declared| {
            let Declared::Tensor(_, Some(sizes)) = declared else { return declared.clone() };
            let image = if is_planar { &sizes[2..] } else { &sizes[1..3] };
            Declared::Tensor(DataType::U8, Some([&sizes[..1], image, std::slice::from_ref(&channels)].concat()))
        };

        let inner = |part: &str| format!("{name}.anakin.{part}");
        let shape = &[mean.len()];
        let factors = Array::from_numbers(dtype, shape, std.iter().map(|&std| 1.0 / (255.0 * f64::from(std))))?;
        let shifts = Array::from_numbers(dtype, shape, mean.iter().zip(std).map(|(mean, std)| -mean / std))?;
        let order = if is_planar { vec![0_i64, 3, 1, 2] } else { vec![0, 1, 2, 3] };
        let node = |operator: &str, inputs: &[&str], output: &str, attribute: Option<(&str, Attribute)>| Node {
            operator: operator.to_owned(),
            inputs: inputs.iter().map(|&input| if input == "pixels" { name.clone() } else { inner(input) }).collect(),
            outputs: vec![inner(output)],
            attributes: attribute.map(|(name, value)| (name.to_owned(), value)).into_iter().collect(),
            ..Node::default()
        };
        let graph = &mut self.model.graph;
        rename_reads(graph, name, &inner("normalized"));
        let constants = [("factors", factors), ("shifts", shifts), ("axis", Array::vector(vec![2_i64]))];
        graph.initializers.extend(constants.map(|(part, array)| (inner(part), array.into())));
        // The arithmetic is on whole lines, as a few channels would not fill a vector.
        graph.nodes.extend([
            node("Shape", &["pixels"], "shape", None),
            node("Gather", &["shape", "axis"], "width", None),
            node("Tile", &["factors", "width"], "line_factors", None),
            node("Tile", &["shifts", "width"], "line_shifts", None),
            node("Flatten", &["pixels"], "lines", Some(("axis", 2.into()))),
            node("CastLike", &["lines", "factors"], "floats", None),
            node("Mul", &["floats", "line_factors"], "scaled", None),
            node("Add", &["scaled", "line_shifts"], "shifted", None),
            node("Reshape", &["shifted", "shape"], "image", None),
            node("Transpose", &["image"], "normalized", Some(("perm", order.into()))),
        ]);
        let ports = graph.inputs.iter_mut().filter(|port| port.name == *name).map(|port| &mut port.declared);
        ports.chain(self.loosened.get_mut(name)).for_each(|declared| *declared = as_pixels(declared));
        Ok(())
    }
}

/// Makes the nodes read `new` in place of `old`; those of subgraphs too, unless these have an `old` of their own.
fn rename_reads(graph: &mut parser::Graph, old: &str, new: &str) {
    let rename = |name: &mut String| _ = (name == old).then(|| *name = new.to_owned());
    for node in &mut graph.nodes {
        node.inputs.iter_mut().for_each(rename);
        for attribute in node.attributes.values_mut() {
            let Attribute::Graph(inner) = attribute else { continue };
            let mut own = (inner.inputs.iter().map(|port| &port.name))
                .chain(inner.initializers.iter().map(|(name, _)| name))
                .chain(inner.nodes.iter().flat_map(|node| &node.outputs));
            if !own.any(|name| name == old) {
                rename_reads(inner, old, new);
                inner.outputs.iter_mut().for_each(|port| rename(&mut port.name));
            }
        }
    }
}
