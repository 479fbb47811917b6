//! Printing a region as nested lists, without the middle of long axes.

use std::fmt::{self, Debug, Display, Formatter};

use saber::Shape;

use super::{Layout, Located, Memory, TensorBase};
use crate::Target;

/// How many entries are shown at each end of a long axis.
const EDGE: usize = 3;
/// The longest axis that is shown in full.
const LONGEST: usize = 8;

/// Options such as a precision apply to each element.
impl<M: Memory, T: Target, L: Layout> Display for TensorBase<M, T, L> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.print(f, Display::fmt)
    }
}

/// The type and the shapes on one line, then the elements.
impl<M: Memory, T: Target, L: Layout> Debug for TensorBase<M, T, L> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor<{}, {}, {}> {:?}", T::NAME, self.dtype(), L::ORDER.name, self.valid_shape())?;
        if !self.placement.is_whole() {
            write!(f, " at {:?} of {:?}", self.offset(), self.shape())?;
        }
        writeln!(f)?;
        self.print(f, Debug::fmt)
    }
}

impl<M: Memory, T: Target, L: Layout> TensorBase<M, T, L> {
    fn print(&self, f: &mut Formatter<'_>, element: fn(&M::Element, &mut Formatter<'_>) -> fmt::Result) -> fmt::Result {
        if self.valid_size() == 0 {
            return f.write_str("[]");
        }
        let Ok(Located::Host(elements)) = self.memory.read().locate() else {
            return match self.to_ndarray() {
                Ok(array) => {
                    print_list(f, self.valid_shape(), &mut Shape::new(), &|index, f| element(&array[index], f))
                }
                Err(error) => write!(f, "<{error}>"),
            };
        };
        let array = elements.into_array(&self.placement);
        print_list(f, self.valid_shape(), &mut Shape::new(), &|index, f| element(&array[index], f))
    }
}

/// Prints the elements whose indices start with `index`.
fn print_list(
    f: &mut Formatter<'_>,
    shape: &[usize],
    index: &mut Shape,
    element: &dyn Fn(&[usize], &mut Formatter<'_>) -> fmt::Result,
) -> fmt::Result {
    let axis = index.len();
    let Some(&size) = shape.get(axis) else { return element(index, f) };
    let separator = if axis + 1 == shape.len() { ", ".into() } else { format!(",\n{}", " ".repeat(axis + 1)) };
    let hidden = if size > LONGEST { EDGE..size - EDGE } else { size..size };

    f.write_str("[")?;
    for i in (0..hidden.start).chain(hidden.end..size) {
        if i == hidden.end {
            write!(f, "{separator}...")?;
        }
        if i > 0 {
            f.write_str(&separator)?;
        }
        index.push(i);
        print_list(f, shape, index, element)?;
        index.pop();
    }
    f.write_str("]")
}
