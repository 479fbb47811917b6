//! Arithmetic on tensors.

mod sketch;

use anakin::ndarray::{Array2, Axis, s};
use anakin::{
    Any, Cpu, Element, ErrorKind, Filter, Math, NCHW_C4, OpenCl, Pooling, Result, Target, Tensor, TensorView, Window,
    f16,
};
use sketch::assert_refused;

fn tensor<T: Target, D: Element>(shape: &[usize], values: &[D]) -> Tensor<T, D, Any> {
    Tensor::from_vec(shape, values.to_vec()).unwrap()
}

/// A result, with the shape and the elements that it must have.
type Case<T> = (Tensor<T, f32, Any>, &'static [usize], &'static [f32]);

/// Every word, on small numbers whose results are worked out by hand.
fn words<T: Target>() -> Result<()> {
    let x = tensor::<T, f32>(&[2, 3], &[1.0, -2.0, 3.0, 6.0, 5.0, -4.0]);
    let (row, picks) = (tensor::<T, f32>(&[3], &[1.0, 2.0, 4.0]), tensor::<T, i64>(&[2], &[2, 0]));
    let (image, filter) = (x.reshaped([1, 1, 2, -1])?, tensor::<T, f32>(&[1, 1, 1, 2], &[1.0, 10.0]));
    let boxes = tensor::<T, f32>(&[3, 4], &[0.0, 0.0, 2.0, 2.0, 5.0, 5.0, 6.0, 6.0, 0.0, 0.0, 2.0, 2.1]);
    let cases: [Case<T>; _] = [
        ((&x + &row)?, &[2, 3], &[2.0, 0.0, 7.0, 7.0, 7.0, 0.0]),
        ((&x - &row)?, &[2, 3], &[0.0, -4.0, -1.0, 5.0, 3.0, -8.0]),
        ((&row * 3.0)?, &[3], &[3.0, 6.0, 12.0]),
        ((&row * 5.0)?, &[3], &[5.0, 10.0, 20.0]),
        ((8.0_f32 / &row)?, &[3], &[8.0, 4.0, 2.0]),
        ((-&row)?, &[3], &[-1.0, -2.0, -4.0]),
        (row.pow(2.0)?, &[3], &[1.0, 4.0, 16.0]),
        (row.log()?.exp()?.square()?.sqrt()?, &[3], &[1.0, 2.0, 4.0]),
        (x.relu()?, &[2, 3], &[1.0, 0.0, 3.0, 6.0, 5.0, 0.0]),
        (x.clamp(0.0, &row)?, &[2, 3], &[1.0, 0.0, 3.0, 1.0, 2.0, 0.0]),
        (x.masked((x.greater(1.0)? & x.less_equal(5.0)?)?, 9.0)?, &[2, 3], &[9.0, 9.0, 3.0, 9.0, 5.0, 9.0]),
        ((!row.greater_equal(2.0)?)?.cast()?, &[3], &[1.0, 0.0, 0.0]),
        ((row.cast::<f16>()? * f16::from_f32(0.5))?.cast()?, &[3], &[0.5, 1.0, 2.0]),
        (x.matmul(&row)?, &[2], &[9.0, 0.0]),
        (x.matmul(x.transpose(0, 1)?)?, &[2, 2], &[14.0, -16.0, -16.0, 77.0]),
        (row.log()?.softmax(0)?, &[3], &[1.0 / 7.0, 2.0 / 7.0, 4.0 / 7.0]),
        (row.log()?.log_softmax(-1)?.exp()?, &[3], &[1.0 / 7.0, 2.0 / 7.0, 4.0 / 7.0]),
        (x.slice(1, ..2)?.standardize(0.0)?, &[2, 2], &[1.0, -1.0, 1.0, -1.0]),
        (x.sum(&[0])?, &[3], &[7.0, 3.0, -1.0]),
        (x.sum(&[1])?, &[2], &[2.0, 7.0]),
        (x.mean(&[])?, &[], &[1.5]),
        (x.product(&[-1])?, &[2], &[-6.0, -120.0]),
        ((x.max(&[1])? * x.min(&[1])?)?, &[2], &[-6.0, -24.0]),
        (row.cumsum(0)?, &[3], &[1.0, 3.0, 7.0]),
        (x.argmax(1)?.concat(0, &[x.argmin(1)?])?.cast()?, &[4], &[2.0, 0.0, 1.0, 2.0]),
        (x.sort(1)?.0, &[2, 3], &[-2.0, 1.0, 3.0, -4.0, 5.0, 6.0]),
        (x.top_k(0, 1)?.1.cast()?, &[1, 3], &[1.0, 1.0, 0.0]),
        (x.take(1, &picks)?, &[2, 2], &[3.0, 1.0, -4.0, 6.0]),
        (x.gather(1, picks.unsqueeze(1)?)?.squeeze(1)?, &[2], &[3.0, 6.0]),
        (picks.one_hot(3)?, &[2, 3], &[0.0, 0.0, 1.0, 1.0, 0.0, 0.0]),
        (x.slice(-1, -2..)?, &[2, 2], &[-2.0, 3.0, 5.0, -4.0]),
        (x.slice(0, 1..1)?, &[0, 3], &[]),
        (x.index(0, -1)?.flip(0)?, &[3], &[-4.0, 5.0, 6.0]),
        (x.split(1, &[2, 1])?.remove(1), &[2, 1], &[3.0, -4.0]),
        (row.stack(-1, &[&row])?, &[3, 2], &[1.0, 1.0, 2.0, 2.0, 4.0, 4.0]),
        (row.expand([2, 1])?, &[2, 3], &[1.0, 2.0, 4.0, 1.0, 2.0, 4.0]),
        (image.permute(&[3, 0, 2, 1])?, &[3, 1, 2, 1], &[1.0, 6.0, -2.0, 5.0, 3.0, -4.0]),
        (image.conv(&filter, &Window::new([1, 2]), 1)?, &[1, 1, 2, 2], &[-19.0, 28.0, 56.0, -35.0]),
        (image.pool(Pooling::Max, &Window::new([2, 2]))?, &[1, 1, 1, 2], &[6.0, 5.0]),
        (row.resize([6], Filter::Nearest)?, &[6], &[1.0, 1.0, 2.0, 2.0, 4.0, 4.0]),
        (row.resize([6], Filter::Linear)?, &[6], &[1.0, 1.25, 1.75, 2.5, 3.5, 4.0]),
        (boxes.non_max_suppression((-&row)?.masked(row.less(4.0)?, f32::NAN)?, 0.5, 9)?.cast()?, &[2], &[0.0, 1.0]),
        (boxes.non_max_suppression(&row, 0.5, 9)?.cast()?, &[2], &[2.0, 1.0]),
        ((Tensor::<T, i64, Any>::arange(3)? % 2)?.cast()?, &[3], &[0.0, 1.0, 0.0]),
        (Tensor::full([2], 7.0)?, &[2], &[7.0, 7.0]),
    ];
    for (case, (result, shape, wanted)) in cases.into_iter().enumerate() {
        let is_close = result.to_vec()?.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-5);
        assert!(result.shape() == shape && is_close, "case {case}: {result:?}");
        assert_eq!(result.device(), x.device(), "case {case}");
    }
    assert_refused(x.take(0, &picks), ErrorKind::Value, "out of range");
    assert_eq!(x.take(1, &picks)?.sum(&[])?.item()?, 6.0);
    Ok(())
}

#[test]
fn every_word_gives_its_result() -> Result<()> {
    words::<Cpu>()
}

#[test]
#[cfg_attr(not(feature = "opencl"), ignore = "needs the feature opencl")]
fn every_word_gives_its_result_on_a_device() -> Result<()> {
    words::<OpenCl>()
}

#[test]
fn errors_name_both_shapes() {
    let [a, b] = [[2, 3], [4, 5]].map(|shape| Tensor::<Cpu, f32, Any>::zeroed(shape).unwrap());
    let indices = b.cast::<i64>().unwrap();
    let refusals = [
        &a + &b,
        a.matmul(&b),
        a.concat(0, &[&b]),
        a.masked(b.less(0.0).unwrap(), 0.0),
        a.reshaped([4, 5]),
        a.expand([4, 5]),
        a.gather(0, &indices),
        a.conv(&b, &Window::new([1]), 1),
        a.non_max_suppression(&b, 0.5, 1).and_then(|numbers| numbers.cast()),
    ];
    for refusal in refusals {
        assert_refused(refusal.clone(), ErrorKind::Shape, "[2, 3]");
        assert_refused(refusal, ErrorKind::Shape, "[4, 5]");
    }
    let others = [
        a.sum(&[2]),
        a.sum(&[0, -2]),
        a.softmax(i64::MIN),
        a.slice(0, 1..3),
        a.slice(1, -4..),
        a.squeeze(0),
        a.unsqueeze(3),
        a.permute(&[0]),
        a.reshaped([-1, 4]),
        a.reshaped([-1, 0]),
        a.top_k(0, 3).map(|top| top.0),
        a.split(0, &[1, 2]).map(|mut parts| parts.remove(0)),
        a.split(0, &[]).map(|_| a.clone()),
        a.resize([1, 2, 3], Filter::Linear),
    ];
    others.into_iter().for_each(|refusal| assert_refused(refusal, ErrorKind::Shape, "[2, 3]"));
    assert_refused(&indices / 0, ErrorKind::Value, "divided by zero");
    assert_refused((&indices + 7).unwrap().one_hot::<f32>(7), ErrorKind::Value, "out of range");
}

#[test]
fn views_and_layouts_count_by_their_regions() -> Result<()> {
    let array = Array2::from_shape_fn((9, 7), |(row, column)| (row * 10 + column) as i32);
    let part = array.slice(s![1..;2, ..;-3]).reversed_axes();
    let view = TensorView::<Cpu, i32, Any>::from_ndarray(part)?;
    assert_eq!((&view * &view)?.sum(&[0])?.to_vec()?, (&part * &part).sum_axis(Axis(0)).to_vec());

    let image = Tensor::<Cpu>::uniform([1, 3, 2, 2], 0.0..1.0, 1)?;
    assert_eq!((image.to_layout::<NCHW_C4>()? - &image)?.abs()?.max(&[])?.item()?, 0.0);
    Ok(())
}

#[test]
fn results_never_share_their_memory() -> Result<()> {
    let x = Tensor::<Cpu, f32, Any>::full([100_000], 1.0)?;
    let scale = |thread: usize| -> Result<()> {
        let kept = (0..20).map(|i| (&x * -1.0).and_then(|_| &x * (thread * i) as f32)).collect::<Result<Vec<_>>>()?;
        for (i, result) in kept.iter().enumerate() {
            assert!(result.data()?.iter().all(|&value| value == (thread * i) as f32));
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        [1, 2, 3].map(|thread| scope.spawn(move || scale(thread))).into_iter().try_for_each(|run| run.join().unwrap())
    })
}

#[test]
fn more_shapes_than_are_kept_stay_right() -> Result<()> {
    for count in (0..600).chain(0..3) {
        assert_eq!(Tensor::<Cpu, i64, Any>::arange(count + 1)?.sum(&[])?.item()?, (count * (count + 1) / 2) as i64);
    }
    Ok(())
}

#[test]
fn a_zero_keeps_a_product_from_overflowing() -> Result<()> {
    assert_eq!(Tensor::<Cpu, i64, Any>::arange(4096)?.cast::<f32>()?.product(&[])?.item()?, 0.0);
    Ok(())
}

#[test]
fn noise_follows_its_seed_and_its_distribution() -> Result<()> {
    let normal = |seed| Tensor::<Cpu, f32, Any>::normal([20_000], 3.0, 2.0, seed);
    assert!(normal(1)?.to_vec()? == normal(1)?.to_vec()? && normal(1)?.to_vec()? != normal(2)?.to_vec()?);
    assert!((normal(1)?.mean(&[])?.item()? - 3.0).abs() < 0.05);
    assert!(((normal(1)? - 3.0)?.square()?.mean(&[])?.item()? - 4.0).abs() < 0.15);
    let even = Tensor::<Cpu, f64, Any>::uniform([20_000], -1.0..3.0, 1)?;
    assert!((-1.0..-0.99).contains(&even.min(&[])?.item()?) && (2.99..3.0).contains(&even.max(&[])?.item()?));
    Ok(())
}
