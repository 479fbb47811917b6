//! The words that operators and rules are written in: one short call for each common op.

use saber::{Array, Binary, DataType, Expr, Number, Pooling, Primitive, Reduction, Result, Scalar, Window};

use super::Builder;
use crate::graph::{Dim, Op, Span, Value};

impl Builder {
    /// A constant with no axes.
    pub fn scalar(&mut self, dtype: DataType, number: impl Into<Number>) -> Result<Value> {
        Ok(self.weight(Array::from_numbers(dtype, &[], [number])?))
    }

    /// An `i64` with no axes, computed from sizes.
    pub fn size(&mut self, dim: impl Into<Dim>) -> Result<Value> {
        self.add(Op::Sizes { dtype: DataType::I64, shape: Vec::new(), elements: vec![dim.into()] }, &[])
    }

    /// A vector of `i64`, computed from sizes.
    pub fn size_vector(&mut self, dims: &[Dim]) -> Result<Value> {
        self.add(Op::Sizes { dtype: DataType::I64, shape: vec![dims.len()], elements: dims.to_vec() }, &[])
    }

    /// `0, 1, .. size - 1` as `i64`, followed by `trailing` axes of size 1.
    pub fn iota(&mut self, size: impl Into<Dim>, trailing: usize) -> Result<Value> {
        let positions = self.add(Op::Iota(size.into()), &[])?;
        self.with_trailing_axes(positions, trailing)
    }

    /// `formula` on each element of the broadcast inputs.
    pub fn map<const N: usize>(
        &mut self,
        inputs: [Value; N],
        formula: impl for<'a> FnOnce([Scalar<'a>; N]) -> Scalar<'a>,
    ) -> Result<Value> {
        self.map_all(&inputs, |scalars| formula(std::array::from_fn(|i| scalars[i])))
    }

    /// The same for a number of inputs that is not fixed.
    pub fn map_all(
        &mut self,
        inputs: &[Value],
        formula: impl for<'a> FnOnce(&[Scalar<'a>]) -> Scalar<'a>,
    ) -> Result<Value> {
        let types = inputs.iter().map(|&input| Ok(self.type_of(input).tensor()?.0)).collect::<Result<Vec<_>>>()?;
        self.compute(Primitive::Map(Expr::new(&types, formula)), inputs)
    }

    /// `number` in every element of a tensor of these sizes.
    pub fn full(&mut self, dtype: DataType, dims: impl Into<Vec<Dim>>, number: impl Into<Number>) -> Result<Value> {
        let scalar = self.scalar(dtype, number)?;
        self.expand(scalar, dims)
    }

    /// Converts each element.
    pub fn cast(&mut self, x: Value, dtype: DataType) -> Result<Value> {
        self.map([x], |[x]| x.cast(dtype))
    }

    /// The same elements under other sizes.
    pub fn reshape(&mut self, x: Value, dims: impl Into<Vec<Dim>>) -> Result<Value> {
        self.add(Op::Reshape(dims.into()), &[x])
    }

    /// Inserts an axis of size 1 as axis `axis`.
    pub fn unsqueeze(&mut self, x: Value, axis: usize) -> Result<Value> {
        let mut dims = self.dims(x);
        dims.insert(axis, 1.into());
        self.reshape(x, dims)
    }

    /// Removes `axes`, each of size 1.
    pub fn squeeze(&mut self, x: Value, axes: &[usize]) -> Result<Value> {
        let kept = self.dims(x).into_iter().enumerate().filter(|(axis, _)| !axes.contains(axis));
        self.reshape(x, kept.map(|(_, dim)| dim).collect::<Vec<_>>())
    }

    /// Appends `count` axes of size 1, so that a vector broadcasts along an earlier axis.
    pub fn with_trailing_axes(&mut self, x: Value, count: usize) -> Result<Value> {
        self.reshape(x, [self.dims(x), vec![1.into(); count]].concat())
    }

    /// Makes axis `order[i]` axis `i`.
    pub fn transpose(&mut self, x: Value, order: impl Into<Vec<usize>>) -> Result<Value> {
        self.add(Op::Transpose(order.into()), &[x])
    }

    /// Makes axis `from` axis `to`, and keeps the order of the others.
    pub fn move_axis(&mut self, x: Value, from: usize, to: usize) -> Result<Value> {
        let mut order: Vec<_> = (0..self.rank(x)).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        self.transpose(x, order)
    }

    /// A span of one axis, which must lie inside it.
    pub fn slice(&mut self, x: Value, axis: usize, span: Span) -> Result<Value> {
        let mut spans: Vec<_> = self.dims(x).into_iter().map(|dim| Span::new(0, dim)).collect();
        spans[axis] = span;
        self.add(Op::Slice(spans), &[x])
    }

    /// Runs through an axis backwards.
    pub fn reverse(&mut self, x: Value, axis: usize) -> Result<Value> {
        let size = self.dims(x).swap_remove(axis);
        self.slice(x, axis, Span { start: &size - 1, size, step: -1 })
    }

    /// Broadcasts with `dims`.
    pub fn expand(&mut self, x: Value, dims: impl Into<Vec<Dim>>) -> Result<Value> {
        self.add(Op::Expand(dims.into()), &[x])
    }

    /// Joins `parts` along an axis.
    pub fn concat(&mut self, parts: &[Value], axis: usize) -> Result<Value> {
        self.add(Op::Concat(axis), parts)
    }

    /// Puts copies of the scalar `fill` before and after each axis. No amount may be negative.
    pub fn pad(&mut self, x: Value, amounts: Vec<[Dim; 2]>, fill: Value) -> Result<Value> {
        self.add(Op::Pad(amounts), &[x, fill])
    }

    /// Runs a primitive.
    pub fn compute(&mut self, primitive: Primitive, operands: &[Value]) -> Result<Value> {
        self.add(Op::Compute(primitive), operands)
    }

    /// Reduces `axes`, which stay with a size of 1.
    pub fn reduce(&mut self, x: Value, reduction: Reduction, axes: &[usize]) -> Result<Value> {
        let mut axes = axes.to_vec();
        axes.sort_unstable();
        self.compute(Primitive::Reduce { reduction, axes }, &[x])
    }

    /// The running result of `function` along an axis.
    pub fn cumulate(&mut self, x: Value, function: Binary, axis: usize) -> Result<Value> {
        self.compute(Primitive::Cumulate { function, axis }, &[x])
    }

    /// Replaces an axis by those of `indices`, reading the positions that they hold.
    pub fn take(&mut self, data: Value, indices: Value, axis: usize) -> Result<Value> {
        let (mut dims, index_dims) = (self.dims(data), self.dims(indices));
        let mut along_axis = vec![Dim::from(1); dims.len()];
        along_axis[axis] = Dim::product(&index_dims);
        let indices = self.reshape(indices, along_axis)?;
        let taken = self.compute(Primitive::Gather { axes: vec![axis] }, &[data, indices])?;
        dims.splice(axis..=axis, index_dims);
        self.reshape(taken, dims)
    }

    /// `[.., m, k] × [.., k, n]`
    pub fn matmul(&mut self, a: Value, b: Value) -> Result<Value> {
        self.compute(Primitive::MatMul { epilogue: Expr::identity(self.dtype(a)) }, &[a, b])
    }

    /// A convolution with no bias.
    pub fn conv(&mut self, x: Value, weights: Value, window: Window, groups: usize) -> Result<Value> {
        self.compute(Primitive::Conv { window, groups, epilogue: Expr::identity(self.dtype(x)) }, &[x, weights])
    }

    /// A pool.
    pub fn pool(&mut self, x: Value, window: Window, pooling: Pooling) -> Result<Value> {
        self.compute(Primitive::Pool { window, pooling }, &[x])
    }

    /// Softmax along the last axis.
    pub fn softmax(&mut self, x: Value) -> Result<Value> {
        self.compute(Primitive::Softmax { log: false }, &[x])
    }

    /// Divides the last axis by its root mean square, after subtracting its mean if `centred`.
    pub fn norm(&mut self, x: Value, centred: bool, epsilon: f64) -> Result<Value> {
        self.compute(
            Primitive::Norm { centred, epsilon: epsilon.into(), epilogue: Expr::identity(self.dtype(x)) },
            &[x],
        )
    }
}
