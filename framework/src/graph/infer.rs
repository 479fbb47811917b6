//! The type of an op's result, from the types of its inputs.
//!
//! Sizes that are known to clash are refused here. The rest are checked when they are bound.

use saber::{DataType, MAX_RANK, Padding, Primitive, Result, Window, bail, element_count, ensure};

use super::{Dim, Op, Type, broadcast};

impl Op {
    /// The type of the result.
    pub fn infer(&self, inputs: &[&Type]) -> Result<Type> {
        let inputs = inputs.iter().map(|input| input.tensor()).collect::<Result<Vec<_>>>()?;
        let (dtype, dims) = self.result(&inputs)?;
        ensure!(dims.len() <= MAX_RANK, Limit, "a tensor would have {} axes; the limit is {MAX_RANK}", dims.len());
        let dims = dims.iter().map(Dim::as_size).collect::<Result<Vec<_>>>()?;
        element_count(
            &dims
                .iter()
                .map(|dim| dim.known().map_or(1, |size| size.try_into().unwrap_or(usize::MAX)))
                .collect::<Vec<_>>(),
        )?;
        Ok(Type::Tensor(dtype, dims))
    }

    fn result(&self, inputs: &[(DataType, &[Dim])]) -> Result<(DataType, Vec<Dim>)> {
        Ok(match (self, inputs) {
            (Self::Sizes { dtype, shape, elements }, []) if element_count(shape)? == elements.len() => {
                ensure!(dtype.is_integer() || *dtype == DataType::Bool, Type, "sizes cannot be {dtype}");
                (*dtype, shape.iter().map(|&size| size.into()).collect())
            }
            (Self::Iota(size), []) => (DataType::I64, vec![size.clone()]),
            (Self::Reshape(target), &[(dtype, dims)]) => {
                ensure!(
                    !Dim::product(dims).differs(&Dim::product(target)),
                    Shape,
                    "cannot reshape {dims:?} to {target:?}"
                );
                (dtype, target.clone())
            }
            (Self::Transpose(order), &[(dtype, dims)]) => {
                let permutes = order.len() == dims.len() && (0..dims.len()).all(|axis| order.contains(&axis));
                ensure!(permutes, Model, "{order:?} is not an order of {} axes", dims.len());
                (dtype, order.iter().map(|&axis| dims[axis].clone()).collect())
            }
            (Self::Slice(spans), &[(dtype, dims)]) if spans.len() == dims.len() => {
                (dtype, spans.iter().map(|span| span.size.clone()).collect())
            }
            (Self::Expand(target), &[(dtype, dims)]) => (dtype, broadcast(&[dims, target])?),
            (Self::Concat(axis), &[(dtype, first), ..]) if *axis < first.len() => {
                let mut joined = first.to_vec();
                for &(other, dims) in &inputs[1..] {
                    ensure!(other == dtype, Type, "cannot join {dtype} and {other}");
                    let fits = dims.len() == first.len()
                        && (0..dims.len()).all(|i| i == *axis || !dims[i].differs(&joined[i]));
                    ensure!(fits, Shape, "cannot join {first:?} and {dims:?} along axis {axis}");
                    for (i, (joint, dim)) in joined.iter_mut().zip(dims).enumerate() {
                        if i == *axis {
                            *joint = &*joint + dim;
                        } else if dim.known().is_some() {
                            *joint = dim.clone();
                        }
                    }
                }
                (dtype, joined)
            }
            (Self::Pad(amounts), &[(dtype, dims), (fill, [])]) if amounts.len() == dims.len() => {
                ensure!(fill == dtype, Type, "cannot pad {dtype} with {fill}");
                (dtype, dims.iter().zip(amounts).map(|(dim, [before, after])| dim + before + after).collect())
            }
            (Self::Compute(primitive), _) => {
                let dtype = primitive
                    .check_types(&inputs.iter().map(|(dtype, dims)| (*dtype, dims.len())).collect::<Vec<_>>())?;
                let shapes: Vec<_> = inputs.iter().map(|input| input.1).collect();
                let result = computed_dims(primitive, &shapes)?;
                let fixed = |dims: &[Dim]| dims.iter().map(Dim::fixed).collect::<Option<Vec<_>>>();
                if let Some((shapes, result)) =
                    shapes.iter().map(|dims| fixed(dims)).collect::<Option<Vec<_>>>().zip(fixed(&result))
                {
                    primitive.check_shapes(&shapes.iter().map(Vec::as_slice).collect::<Vec<_>>(), &result)?;
                }
                (dtype, result)
            }
            _ => bail!(Shape, "inputs of shapes {:?} do not fit", inputs.iter().map(|i| i.1).collect::<Vec<_>>()),
        })
    }
}

/// The sizes of the result of a primitive whose operands have passed its check of ranks.
fn computed_dims(primitive: &Primitive, shapes: &[&[Dim]]) -> Result<Vec<Dim>> {
    let without = |axes: &[usize]| {
        let mut dims = shapes[0].to_vec();
        axes.iter().for_each(|&axis| dims[axis] = 1.into());
        dims
    };
    Ok(match primitive {
        Primitive::Map(_) => broadcast(shapes)?,
        Primitive::Reduce { axes, .. } => without(axes),
        Primitive::Gather { axes } => {
            let (mut dims, indexed) = (shapes[0].to_vec(), broadcast(&shapes[1..])?);
            axes.iter().for_each(|&axis| dims[axis] = indexed[axis].clone());
            dims
        }
        Primitive::Resample { axis } => [&shapes[0][..*axis], &shapes[1][1..], &shapes[0][axis + 1..]].concat(),
        Primitive::MatMul { .. } => product(shapes[0], shapes[1])?,
        Primitive::Attention { .. } => {
            let scores = product(shapes[0], shapes[1])?;
            product(&broadcast(&[&[&scores[..]], &shapes[3..]].concat())?, shapes[2])?
        }
        Primitive::Conv { window, groups, .. } => {
            let (x, weights) = (shapes[0], shapes[1]);
            let fits = !x[1].differs(&(&weights[1] * *groups));
            ensure!(fits, Shape, "weights {weights:?} in {groups} groups do not fit an input of {x:?}");
            windowed(window, x, &weights[0])
        }
        Primitive::Pool { window, .. } => windowed(window, shapes[0], &shapes[0][1]),
        _ => shapes[0].to_vec(),
    })
}

fn product(a: &[Dim], b: &[Dim]) -> Result<Vec<Dim>> {
    let ([left @ .., rows, depth], [right @ .., same, columns]) = (a, b) else {
        bail!(Shape, "a matrix needs two axes")
    };
    ensure!(!depth.differs(same), Shape, "cannot multiply {a:?} by {b:?}");
    Ok([broadcast(&[left, right])?, vec![rows.clone(), columns.clone()]].concat())
}

fn windowed(window: &Window, x: &[Dim], channels: &Dim) -> Vec<Dim> {
    let windows = x[2..].iter().enumerate().map(|(axis, size)| {
        let stride = window.strides[axis];
        let Padding::Explicit(amounts) = &window.padding else { return size.div_ceil(stride) };
        let [before, after] = amounts[axis];
        let room = size + before + after - window.span(axis);
        let windows = if window.ceil {
            (room.div_ceil(stride) + 1).at_most((size + before).div_ceil(stride))
        } else {
            room / stride + 1
        };
        // An input with room for no window is refused by the primitive's own check, which can say why.
        windows.at_least(0)
    });
    [x[0].clone(), channels.clone()].into_iter().chain(windows).collect()
}
