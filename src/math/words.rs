//! The words of arithmetic.

use std::ops::RangeBounds;

use framework::build::Builder;
use framework::graph::{Dim, Span};
use framework::operators::{Filter, along_axis, log_softmax, numpy_matmul, resize_to, top_positions};
use num_traits::{Float, Num, PrimInt};
use saber::{Binary, Element, Number, Pooling, Reduction, Result, Window, ensure};

use super::formulas::{self, axes_of, axis_of};
use super::{Family, Like, Operand, Term, apply, binary, unary};

macro_rules! functions {
    ($($bound:ident $name:ident $doc:literal,)+) => {$(
        #[doc = $doc]
        fn $name(&self) -> Result<Like<Self>> where Self::Element: $bound {
            unary(stringify!($name), self, (), |graph, x, ()| graph.map([x], |[x]| x.$name()))
        }
    )+};
}

macro_rules! pairs {
    ($($name:ident $function:ident $element:ty, $doc:literal,)+) => {$(
        #[doc = $doc]
        fn $name(&self, other: impl Operand<Self::Family, Self::Element>) -> Result<Like<Self, $element>> {
            binary::<Self, _>(stringify!($name), [self.term(), other.operand()], Binary::$function)
        }
    )+};
}

macro_rules! reductions {
    ($($name:ident $reduction:ident $doc:literal,)+) => {$(
        #[doc = concat!($doc, " over `axes`, which are dropped; with no axes, over all.")]
        fn $name(&self, axes: &[i64]) -> Result<Like<Self>> {
            unary(stringify!($name), self, (Reduction::$reduction, axes), formulas::collapse)
        }
    )+};
}

/// Arithmetic on a tensor or view of any target and layout, and on a variable of a network.
///
/// Operands broadcast as in NumPy, and so do Rust's operators, which give a `Result` too. A negative axis or index
/// counts from the end.
///
/// ```
/// use anakin::{Cpu, HW, Math, Tensor};
///
/// let logits = Tensor::<Cpu, f32, HW>::from_vec([2, 3], vec![0.0, 4.0, 2.0, 6.0, 2.0, 4.0])?;
/// let (chances, classes) = (&logits / 2.0)?.softmax(-1)?.top_k(-1, 2)?;
/// assert_eq!(classes.to_vec()?, [1, 2, 0, 2]);
/// assert!(chances.min(&[])?.item()? > 0.24);
/// # Ok::<(), anakin::Error>(())
/// ```
pub trait Math: Sized {
    /// Its target, or its network.
    type Family: Family;
    /// The type of its elements.
    type Element: Element;

    /// The size of each axis. Those of a variable may be free.
    fn sizes(&self) -> Vec<Dim>;

    #[doc(hidden)]
    fn term(&self) -> Term<'_, Self>;

    functions! {
        Num abs "The magnitude.",
        Num sign "-1, 0 or 1.",
        Float floor "Rounds down.",
        Float ceil "Rounds up.",
        Float round "Rounds to the nearest integer, and ties to even.",
        Float sqrt "The square root.",
        Float exp "`e^x`",
        Float log "The natural logarithm.",
        Float sin "The sine.",
        Float cos "The cosine.",
        Float tan "The tangent.",
        Float atan "The inverse tangent.",
        Float tanh "The hyperbolic tangent.",
        Float erf "The error function.",
        Float sigmoid "`1 / (1 + e^-x)`",
        Float silu "`x * sigmoid(x)`",
        Float hard_swish "`x * clamp(x / 6 + 1 / 2, 0, 1)`",
        Float gelu "`x * (1 + erf(x / √2)) / 2`",
    }

    pairs! {
        pow Pow Self::Element, "Each element to the power `other`.",
        minimum Min Self::Element, "The smaller of each pair, or NaN if either is.",
        maximum Max Self::Element, "The larger of each pair, or NaN if either is.",
        equal Equal bool, "`self == other`",
        less Less bool, "`self < other`",
        less_equal LessEqual bool, "`self <= other`",
    }

    reductions! {
        sum Sum "The sum",
        mean Mean "The mean",
        product Product "The product",
        max Max "The largest element",
        min Min "The smallest element",
    }

    /// `self > other`
    fn greater(&self, other: impl Operand<Self::Family, Self::Element>) -> Result<Like<Self, bool>> {
        binary::<Self, _>("greater", [other.operand(), self.term()], Binary::Less)
    }

    /// `self >= other`
    fn greater_equal(&self, other: impl Operand<Self::Family, Self::Element>) -> Result<Like<Self, bool>> {
        binary::<Self, _>("greater_equal", [other.operand(), self.term()], Binary::LessEqual)
    }

    /// `x * x`
    fn square(&self) -> Result<Like<Self>> {
        unary("square", self, (), |graph, x, ()| graph.map([x], |[x]| x * x))
    }

    /// `max(x, 0)`
    fn relu(&self) -> Result<Like<Self>> {
        unary("relu", self, (), |graph, x, ()| graph.map([x], |[x]| x.max(0)))
    }

    /// `min(max(x, low), high)`
    fn clamp(
        &self,
        low: impl Operand<Self::Family, Self::Element>,
        high: impl Operand<Self::Family, Self::Element>,
    ) -> Result<Like<Self>> {
        apply::<Self, _, _>("clamp", &[self.term(), low.operand(), high.operand()], (), |graph, x, ()| {
            graph.map([x[0], x[1], x[2]], |[x, low, high]| x.clamp(low, high))
        })
    }

    /// `self` where `mask` is true, else `otherwise`.
    fn masked(
        &self,
        mask: impl Operand<Self::Family, bool>,
        otherwise: impl Operand<Self::Family, Self::Element>,
    ) -> Result<Like<Self>> {
        apply::<Self, _, _>("masked", &[self.term(), mask.operand(), otherwise.operand()], (), |graph, x, ()| {
            graph.map([x[0], x[1], x[2]], |[x, mask, otherwise]| mask.select(x, otherwise))
        })
    }

    /// Converts each element, as ONNX's Cast does.
    fn cast<E: Element>(&self) -> Result<Like<Self, E>> {
        unary("cast", self, E::DATA_TYPE, Builder::cast)
    }

    /// `[.., m, k] × [.., k, n]`, whose leading axes broadcast. Either may be a vector.
    fn matmul(&self, other: impl Operand<Self::Family, Self::Element>) -> Result<Like<Self>> {
        apply::<Self, _, _>("matmul", &[self.term(), other.operand()], (), |graph, x, ()| {
            let [a, b] = [x[0], x[1]].map(|x| graph.dims(x));
            ensure!(!a.is_empty() && !b.is_empty(), Shape, "cannot multiply {a:?} by {b:?}");
            numpy_matmul(graph, x[0], x[1]).map_err(|error| error.within(format_args!("{a:?} by {b:?}")))
        })
    }

    /// Convolves `[batch, channels, spatial..]` by weights of `[filters, channels / groups, kernel..]`.
    fn conv(
        &self,
        weights: impl Operand<Self::Family, Self::Element>,
        window: &Window,
        groups: usize,
    ) -> Result<Like<Self>> {
        apply::<Self, _, _>("conv", &[self.term(), weights.operand()], (window, groups), formulas::conv)
    }

    /// Pools `[batch, channels, spatial..]`.
    fn pool(&self, pooling: Pooling, window: &Window) -> Result<Like<Self>> {
        unary("pool", self, (pooling, window), |graph, x, (pooling, window)| graph.pool(x, window.clone(), pooling))
    }

    /// Gives the last axes these sizes, with the centres of the elements aligned, and with no antialiasing.
    fn resize(&self, sizes: impl IntoIterator<Item: Into<Dim>>, filter: Filter) -> Result<Like<Self>> {
        unary("resize", self, (&dims(sizes)[..], filter), |graph, x, (sizes, filter)| {
            resize_to(graph, x, sizes, filter)
        })
    }

    /// `e^x / sum(e^x)` along an axis.
    fn softmax(&self, axis: i64) -> Result<Like<Self>>
    where
        Self::Element: Float,
    {
        unary("softmax", self, axis, |graph, x, axis| along_axis(graph, x, axis_of(graph, x, axis)?, Builder::softmax))
    }

    /// The logarithm of that.
    fn log_softmax(&self, axis: i64) -> Result<Like<Self>>
    where
        Self::Element: Float,
    {
        unary("log_softmax", self, axis, |graph, x, axis| along_axis(graph, x, axis_of(graph, x, axis)?, log_softmax))
    }

    /// `(x - mean) / sqrt(variance + epsilon)` along the last axis.
    fn standardize(&self, epsilon: f64) -> Result<Like<Self>>
    where
        Self::Element: Float,
    {
        unary("standardize", self, Number::from(epsilon), |graph, x, epsilon| graph.norm(x, true, epsilon.float()))
    }

    /// The running sum along an axis.
    fn cumsum(&self, axis: i64) -> Result<Like<Self>> {
        unary("cumsum", self, axis, |graph, x, axis| graph.cumulate(x, Binary::Add, axis_of(graph, x, axis)?))
    }

    /// The position of the first largest element along an axis, which is dropped.
    fn argmax(&self, axis: i64) -> Result<Like<Self, i64>> {
        unary("argmax", self, (Reduction::ArgMax, &[axis][..]), formulas::collapse)
    }

    /// The same for the smallest.
    fn argmin(&self, axis: i64) -> Result<Like<Self, i64>> {
        unary("argmin", self, (Reduction::ArgMin, &[axis][..]), formulas::collapse)
    }

    /// The elements in ascending order along an axis, and their positions. Ties keep their order, and NaN comes last.
    fn sort(&self, axis: i64) -> Result<(Like<Self>, Like<Self, i64>)> {
        let positions = unary::<_, i64, _>("sort", self, axis, |graph, x, axis| {
            let axis = axis_of(graph, x, axis)?;
            top_positions(graph, x, axis, &graph.dims(x)[axis], false)
        })?;
        Ok((self.gather(axis, &positions)?, positions))
    }

    /// The `count` largest elements along an axis, the largest first, and their positions.
    fn top_k(&self, axis: i64, count: usize) -> Result<(Like<Self>, Like<Self, i64>)> {
        let positions = unary::<_, i64, _>("top_k", self, (axis, count), |graph, x, (axis, count)| {
            let (axis, dims) = (axis_of(graph, x, axis)?, graph.dims(x));
            ensure!(!dims[axis].below(count).is(1), Shape, "axis {axis} of {dims:?} has fewer than {count} elements");
            top_positions(graph, x, axis, &count.into(), true)
        })?;
        Ok((self.gather(axis, &positions)?, positions))
    }

    /// The numbers of up to `most` of these boxes, the best first, of which none shares more than `overlap` of its
    /// union with a better one. The boxes are `[count, 4]`, each two opposite corners, and the scores `[count]`.
    fn non_max_suppression(
        &self,
        scores: impl Operand<Self::Family, f32>,
        overlap: f32,
        most: usize,
    ) -> Result<Like<Self, i64>>
    where
        Self: Math<Element = f32>,
    {
        let most = i64::try_from(most).unwrap_or(i64::MAX);
        let terms = [self.term(), scores.operand(), Self::Family::number(&most), Self::Family::number(&overlap)];
        apply::<Self, _, _>("non_max_suppression", &terms, (), formulas::suppress)
    }

    /// Replaces an axis by those of `indices`, reading the positions that they hold.
    fn take(&self, axis: i64, indices: impl Operand<Self::Family, i64>) -> Result<Like<Self>> {
        apply::<Self, _, _>("take", &[self.term(), indices.operand()], axis, |graph, x, axis| {
            graph.take(x[0], x[1], axis_of(graph, x[0], axis)?)
        })
    }

    /// Reads an axis at the positions that `indices` hold, element by element. They have as many axes as `self`.
    fn gather(&self, axis: i64, indices: impl Operand<Self::Family, i64>) -> Result<Like<Self>> {
        apply::<Self, _, _>("gather", &[self.term(), indices.operand()], axis, formulas::gather)
    }

    /// Adds a last axis of `classes`, with a one at each element's own class among zeros.
    fn one_hot<E: Element>(&self, classes: usize) -> Result<Like<Self, E>>
    where
        Self::Element: PrimInt,
    {
        unary("one_hot", self, (classes, E::DATA_TYPE), formulas::one_hot)
    }

    /// A copy of a range of an axis.
    fn slice(&self, axis: i64, range: impl RangeBounds<i64>) -> Result<Like<Self>> {
        unary("slice", self, (axis, [range.start_bound().cloned(), range.end_bound().cloned()]), formulas::slice)
    }

    /// A copy of one position of an axis, which is dropped.
    fn index(&self, axis: i64, position: i64) -> Result<Like<Self>> {
        self.take(axis, position)
    }

    /// Runs through an axis backwards.
    fn flip(&self, axis: i64) -> Result<Like<Self>> {
        unary("flip", self, axis, |graph, x, axis| graph.reverse(x, axis_of(graph, x, axis)?))
    }

    /// Cuts an axis into parts of these sizes.
    fn split(&self, axis: i64, sizes: &[usize]) -> Result<Vec<Like<Self>>> {
        ensure!(!sizes.is_empty(), Shape, "{:?} cannot be split into no parts", self.sizes());
        let part = |number: usize| {
            unary("split", self, (axis, sizes, number), |graph, x, (axis, sizes, number)| {
                let (axis, dims) = (axis_of(graph, x, axis)?, graph.dims(x));
                let sum = |sizes: &[usize]| sizes.iter().fold(Dim::from(0), |sum, &size| sum + size);
                ensure!(!sum(sizes).differs(&dims[axis]), Shape, "{sizes:?} do not add up to axis {axis} of {dims:?}");
                let x = graph.reshape(x, [&dims[..axis], &[sum(sizes)], &dims[axis + 1..]].concat())?;
                graph.slice(x, axis, Span::new(sum(&sizes[..number]), sizes[number]))
            })
        };
        (0..sizes.len()).map(part).collect()
    }

    /// Joins `self` and then `others` along an axis.
    fn concat(&self, axis: i64, others: &[impl Operand<Self::Family, Self::Element>]) -> Result<Like<Self>> {
        let terms: Vec<_> = [self.term()].into_iter().chain(others.iter().map(Operand::operand)).collect();
        apply::<Self, _, _>("concat", &terms, axis, |graph, parts, axis| {
            graph.concat(parts, axis_of(graph, parts[0], axis)?)
        })
    }

    /// The same along a new axis.
    fn stack(&self, axis: i64, others: &[impl Operand<Self::Family, Self::Element>]) -> Result<Like<Self>> {
        let terms: Vec<_> = [self.term()].into_iter().chain(others.iter().map(Operand::operand)).collect();
        apply::<Self, _, _>("stack", &terms, axis, |graph, parts, axis| {
            let parts = parts.iter().map(|&part| formulas::unsqueeze(graph, part, axis)).collect::<Result<Vec<_>>>()?;
            graph.concat(&parts, axis_of(graph, parts[0], axis)?)
        })
    }

    /// Makes axis `order[i]` axis `i`.
    fn permute(&self, order: &[i64]) -> Result<Like<Self>> {
        unary("permute", self, order, |graph, x, order| {
            ensure!(
                order.len() == graph.rank(x),
                Shape,
                "{order:?} is not an order of the axes of {:?}",
                graph.dims(x)
            );
            graph.transpose(x, axes_of(graph, x, order)?)
        })
    }

    /// Swaps two axes.
    fn transpose(&self, first: i64, second: i64) -> Result<Like<Self>> {
        unary("transpose", self, [first, second], |graph, x, [first, second]| {
            let mut order = Vec::from_iter(0..graph.rank(x));
            order.swap(axis_of(graph, x, first)?, axis_of(graph, x, second)?);
            graph.transpose(x, order)
        })
    }

    /// The same elements under other sizes, of which one may be -1 to take what is left.
    fn reshaped(&self, sizes: impl IntoIterator<Item: Into<Dim>>) -> Result<Like<Self>> {
        unary("reshaped", self, &dims(sizes)[..], formulas::reshape)
    }

    /// Repeats the elements until they broadcast with these sizes.
    fn expand(&self, sizes: impl IntoIterator<Item: Into<Dim>>) -> Result<Like<Self>> {
        unary("expand", self, &dims(sizes)[..], |graph, x, sizes| graph.expand(x, sizes))
    }

    /// Inserts an axis of size 1.
    fn unsqueeze(&self, axis: i64) -> Result<Like<Self>> {
        unary("unsqueeze", self, axis, formulas::unsqueeze)
    }

    /// Drops an axis of size 1.
    fn squeeze(&self, axis: i64) -> Result<Like<Self>> {
        unary("squeeze", self, axis, |graph, x, axis| {
            let (axis, dims) = (axis_of(graph, x, axis)?, graph.dims(x));
            ensure!(!dims[axis].differs(&1.into()), Shape, "axis {axis} of {dims:?} has more than one element");
            graph.squeeze(x, &[axis])
        })
    }
}

fn dims(sizes: impl IntoIterator<Item: Into<Dim>>) -> smallvec::SmallVec<[Dim; 6]> {
    sizes.into_iter().map(Into::into).collect()
}

impl<M: Math> Math for &M {
    type Family = M::Family;
    type Element = M::Element;

    fn sizes(&self) -> Vec<Dim> {
        M::sizes(self)
    }

    #[inline]
    fn term(&self) -> Term<'_, M> {
        M::term(self)
    }
}
