//! Times arithmetic on tensors beside the same in `ndarray`, and prints a table of medians.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anakin::ndarray::{Array2, Axis, Ix2, concatenate};
use anakin::{Cpu, Element, HW, Math, Result, Tensor};

const SAMPLE: Duration = Duration::from_millis(8);
const SAMPLES: usize = 9;

/// Microseconds for one call.
fn median<R>(work: impl Fn() -> R) -> f64 {
    let time = |calls: u32| {
        let start = Instant::now();
        (0..calls).for_each(|_| drop(black_box(work())));
        start.elapsed() / calls
    };
    time(2);
    let calls = (SAMPLE.as_nanos() / time(1).as_nanos().max(1)).max(1) as u32;
    let mut samples = [(); SAMPLES].map(|()| time(calls));
    samples.sort();
    samples[SAMPLES / 2].as_secs_f64() * 1e6
}

fn compare<A, B>(name: &str, side: usize, ours: impl Fn() -> Result<A>, theirs: impl Fn() -> B) {
    let (ours, theirs) = (median(|| ours().unwrap()), median(theirs));
    println!("| {name} | {side} x {side} | {ours:.2} | {theirs:.2} | {:.2} |", theirs / ours);
}

fn twin<D: Element>(tensor: &Tensor<Cpu, D, impl anakin::Layout>) -> Result<Array2<D>> {
    Ok(tensor.to_ndarray()?.into_dimensionality::<Ix2>().expect("it is a matrix"))
}

fn main() -> Result<()> {
    println!("| work | shape | Anakin, µs | ndarray, µs | ratio |\n|---|---|--:|--:|--:|");
    for side in [4, 500, 2000] {
        let [a, b] = [1, 2].map(|seed| Tensor::<Cpu, f32, HW>::uniform([side, side], -1.0..1.0, seed).unwrap());
        let (x, y, row) = (twin(&a)?, twin(&b)?, b.index(0, 0)?);
        let (doubles, whole) = (a.cast::<f64>()?, (&a * 100.0)?.cast::<i32>()?);
        let (their_doubles, their_whole) = (twin(&doubles)?, twin(&whole)?);
        compare("add", side, || &a + &b, || &x + &y);
        compare("add a row", side, || &a + &row, || &x + &y.row(0));
        compare("scale", side, || &a * 3.0, || &x * 3.0);
        compare("exp", side, || a.exp(), || x.exp());
        compare("sin", side, || a.sin(), || x.sin());
        compare("compare", side, || a.less(0.0), || x.mapv(|x| x < 0.0));
        compare("cast to u8", side, || a.cast::<u8>(), || x.mapv(|x| x as u8));
        compare("sum", side, || a.sum(&[]), || x.sum());
        compare("sum of rows", side, || a.sum(&[0]), || x.sum_axis(Axis(0)));
        compare(
            "argmax",
            side,
            || a.argmax(1),
            || x.map_axis(Axis(1), |row| (0..side).fold(0, |best, at| if row[at] > row[best] { at } else { best })),
        );
        compare(
            "softmax",
            side,
            || a.softmax(1),
            || {
                let powers = (&x - &x.fold_axis(Axis(1), f32::MIN, |a, b| a.max(*b)).insert_axis(Axis(1))).exp();
                &powers / &powers.sum_axis(Axis(1)).insert_axis(Axis(1))
            },
        );
        compare("matmul", side, || a.matmul(&b), || x.dot(&y));
        compare("transpose", side, || a.transpose(0, 1), || x.t().as_standard_layout().into_owned());
        compare("concat", side, || a.concat(0, &[&b]), || concatenate![Axis(0), x, y]);
        compare("add, f64", side, || &doubles + &doubles, || &their_doubles + &their_doubles);
        compare("sum, f64", side, || doubles.sum(&[]), || their_doubles.sum());
        compare("add, i32", side, || &whole + &whole, || &their_whole + &their_whole);
    }
    Ok(())
}
