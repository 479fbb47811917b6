//! The layouts: which axes a tensor has, and in what order.

use std::fmt::Debug;

use saber::{Result, ensure};

/// How many channels lie side by side in [`NCHW_C4`].
pub(super) const LANES: usize = 4;

/// A layout as a value, for code that is not generic.
#[derive(Clone, Copy, Debug)]
pub struct Order {
    pub(super) name: &'static str,
    /// A letter for each axis, outermost first; none for [`Any`]. Blocked channels are one letter.
    pub(super) letters: Option<&'static str>,
    /// Whether axis 1 counts blocks of channels, and one more axis at the end runs within a block.
    pub(super) blocked: bool,
}

impl Order {
    const fn plain(letters: &'static str) -> Self {
        Self { name: letters, letters: Some(letters), blocked: false }
    }

    /// Refuses a shape that this layout cannot have.
    pub(super) fn check(self, shape: &[usize]) -> Result<()> {
        let Self { name, letters, blocked } = self;
        let rank = letters.map_or(shape.len(), str::len) + usize::from(blocked);
        ensure!(shape.len() == rank, Shape, "the layout {name} has {rank} axes, but the shape is {shape:?}");
        ensure!(!blocked || shape[4] == LANES, Shape, "{name} takes [N, blocks, H, W, {LANES}], not {shape:?}");
        Ok(())
    }

    /// The shape of a tensor with no elements.
    pub(super) fn empty_shape(self) -> &'static [usize] {
        &[0, 0, 0, 0, LANES][..self.letters.map_or(1, str::len) + usize::from(self.blocked)]
    }
}

pub trait Ordered {
    const ORDER: Order;
}

/// The axes of a tensor, outermost first.
pub trait Layout: Ordered + Copy + Debug + Default + Send + Sync + 'static {}

/// A layout whose axes have names: every one but [`Any`].
pub trait Named: Layout {
    /// The one layout that stands for all those with these axes.
    type Axes: Named;
}

/// A layout that can have `N` axes.
#[diagnostic::on_unimplemented(message = "the layout `{Self}` does not have {N} axes")]
pub trait Rank<const N: usize>: Layout {}

/// A layout that a tensor of the layout `Source` can be copied into: both have the same axes, or one is [`Any`].
#[diagnostic::on_unimplemented(message = "the layouts `{Self}` and `{Source}` do not have the same axes")]
pub trait Accepts<Source: Layout>: Layout {}

impl<L: Named, Source: Named<Axes = L::Axes>> Accepts<Source> for L {}
impl<L: Named> Accepts<Any> for L {}
impl<Source: Layout> Accepts<Source> for Any {}

/// A rank that is known only at run time, as that of a net's inputs and outputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Any;

impl Ordered for Any {
    const ORDER: Order = Order { name: "Any", letters: None, blocked: false };
}

impl Layout for Any {}
impl<const N: usize> Rank<N> for Any {}

macro_rules! named_layouts {
    ($($(#[$attribute:meta])+ $layout:ident: $rank:literal axes of $axes:ident = $order:expr;)+) => {$(
        $(#[$attribute])+
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $layout;

        impl Ordered for $layout {
            const ORDER: Order = $order;
        }

        impl Named for $layout {
            type Axes = $axes;
        }

        impl Layout for $layout {}
        impl Rank<$rank> for $layout {}
    )+};
}

named_layouts! {
    /// A vector.
    W: 1 axes of W = Order::plain("W");
    /// A matrix, row by row.
    HW: 2 axes of HW = Order::plain("HW");
    /// A matrix, column by column.
    WH: 2 axes of HW = Order::plain("WH");
    /// A batch of vectors.
    NW: 2 axes of NW = Order::plain("NW");
    /// A batch of matrices.
    NHW: 3 axes of NHW = Order::plain("NHW");
    /// A batch of images, one channel after another.
    NCHW: 4 axes of NCHW = Order::plain("NCHW");
    /// A batch of images, one pixel after another.
    NHWC: 4 axes of NCHW = Order::plain("NHWC");
    /// A batch of images with channels in blocks of four: the shape is `[N, ceil(C / 4), H, W, 4]`.
    #[allow(non_camel_case_types)]
    NCHW_C4: 5 axes of NCHW = Order { name: "NCHW_C4", letters: Some("NCHW"), blocked: true };
}
