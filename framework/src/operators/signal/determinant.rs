//! The determinants of square matrices.

use saber::{Array, Datum, Result, bail, ensure};

use crate::graph::Type;
use crate::lower::{Lowered, Operator};
use crate::operators::table::{Domain, HostCall};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("Det", det);
    table.host("Det", determinants);
}

fn det(op: &mut Operator<'_>) -> Lowered {
    let x = op.input(0)?;
    let [batch @ .., _, _] = &op.dims(x)[..] else { bail!(Shape, "expected square matrices, found {}", op.type_of(x)) };
    let result = Type::Tensor(op.dtype(x), batch.to_vec());
    Ok(op.host("Det", Default::default(), &[x], vec![result])?[0])
}

fn determinants(call: &HostCall<'_>) -> Result<Vec<Datum>> {
    let x = call.tensor(0)?;
    ensure!(x.dtype().is_float(), Type, "expected floats, found {}", x.dtype());
    let (batch, size) = match x.shape() {
        [batch @ .., rows, columns] if rows == columns => (batch, *rows),
        shape => bail!(Shape, "expected square matrices, found {shape:?}"),
    };
    let mut numbers = x.numbers().map(|number| number.float());
    let matrices = std::iter::repeat_with(|| (0..size).map(|_| numbers.by_ref().take(size).collect()).collect());
    Ok(vec![Array::from_numbers(x.dtype(), batch, matrices.map(determinant))?.into()])
}

/// The product of the pivots of Gaussian elimination, which removes the last row and column at each step.
fn determinant(mut rows: Vec<Vec<f64>>) -> f64 {
    let mut product = 1.0;
    for last in (0..rows.len()).rev() {
        let largest = (0..=last).max_by(|&a, &b| rows[a][last].abs().total_cmp(&rows[b][last].abs())).unwrap_or(last);
        let pivot_row = rows.swap_remove(largest);
        let pivot = pivot_row[last];
        if pivot == 0.0 {
            return 0.0;
        }
        product *= if largest == last { pivot } else { -pivot };
        for row in &mut rows {
            let factor = row[last] / pivot;
            row[..last].iter_mut().zip(&pivot_row).for_each(|(x, above)| *x -= factor * above);
        }
    }
    product
}
