//! A tensor on a device behaves as one on the host does.

use anakin::{
    Any, Auto, Cpu, Device, Element, ErrorKind, HW, NCHW, NCHW_C4, NHWC, OpenCl, Region, Result, Target, Tensor,
    TensorView, W, WH,
};
use saber::opencl::{Settings, open_with};

/// Copies between regions and layouts, with the tensors in turn on the targets `A` and `B`. Gives what each then holds.
fn shuffle<A: Target, B: Target, D: Element>(seed: u64, value: fn(usize) -> D) -> Result<Vec<Vec<D>>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let shape = [(); 4].map(|()| random.usize(1..7));
    let part = shape.map(|size| random.usize(..=size));
    let [from, to] = [(); 2].map(|()| [0, 1, 2, 3].map(|axis| random.usize(..=shape[axis] - part[axis])));
    let source = Tensor::<A, D>::from_vec(shape, (0..shape.iter().product()).map(value).collect())?;
    let mut target = Tensor::<B, D>::zeroed(shape)?;
    let before = target.clone();
    target.share_sub_buffer_mut(part, to)?.copy_from(&source.share_sub_buffer(part, from)?)?;
    let (mut blocked, mut pixels, mut last) =
        (Tensor::<A, D, NCHW_C4>::new(), Tensor::<B, D, NHWC>::new(), Tensor::<A, D, NCHW>::new());
    blocked.async_copy_from(&target)?;
    pixels.copy_from(&blocked)?;
    last.async_copy_from(&target)?;
    last.reshape([7, 7, 7, 7])?;
    Ok(vec![
        before.to_vec()?,
        target.to_vec()?,
        blocked.to_vec()?,
        pixels.to_vec()?,
        last.to_vec()?,
        source.share_sub_buffer(part, from)?.to_vec()?,
    ])
}

#[test]
fn copies_give_the_same_on_every_pair_of_targets() -> Result<()> {
    fn compare<D: Element>(seed: u64, value: fn(usize) -> D) -> Result<()> {
        let expected = shuffle::<Cpu, Cpu, D>(seed, value)?;
        assert_eq!(shuffle::<Cpu, OpenCl, D>(seed, value)?, expected, "seed {seed}");
        assert_eq!(shuffle::<OpenCl, Cpu, D>(seed, value)?, expected, "seed {seed}");
        assert_eq!(shuffle::<OpenCl, OpenCl, D>(seed, value)?, expected, "seed {seed}");
        Ok(())
    }
    (0..40).try_for_each(|seed| {
        compare(seed, |i| i as f32)?;
        compare(seed, |i| i % 3 == 1)?;
        compare(seed, |i| -(i as i64))?;
        compare(seed, |i| i.to_string())
    })
}

#[test]
fn a_tensor_stays_on_its_device_and_can_be_copied_to_another() -> Result<()> {
    let (first, second) = (Device::first()?, open_with(0, &Settings::default())?);
    let mut rows = Tensor::<OpenCl, u8, HW>::from_vec_on(second, [2, 2], vec![1, 2, 3, 4])?;
    let columns = rows.to_layout::<WH>()?;
    let mut copy = Tensor::<Auto, u8, HW>::new_on(first);
    copy.copy_from(&columns)?;
    rows.re_alloc([3, 3])?;
    assert_eq!([rows.device(), columns.device(), copy.device()], [Some(second), Some(second), Some(first)]);
    assert_eq!((rows.to_vec()?, copy.to_vec()?), (vec![0; 9], vec![1, 2, 3, 4]));
    assert_eq!(format!("{columns:?}"), "Tensor<OpenCl, u8, WH> [2, 2]\n[[1, 3],\n [2, 4]]");
    assert_eq!(Device::find(&first.info().name.to_uppercase())?, first);
    Ok(())
}

#[test]
fn queued_copies_see_the_source_as_it_was() -> Result<()> {
    let (device, count) = (Device::first()?, 1 << 20);
    for mut host in [Tensor::<Cpu, u32, W>::pinned(device, [count])?, Tensor::zeroed([count])?] {
        let (mut there, mut back) = (Tensor::<OpenCl, u32, W>::new(), Tensor::<Cpu, u32, W>::pinned(device, [0])?);
        for round in 1..9 {
            host.mutable_data()?.fill(round);
            there.async_copy_from(&host)?;
            host.mutable_data()?.fill(0);
            let event = back.async_copy_from(&there)?;
            there.copy_from(&host)?;
            assert!(back.clone().view().data()?.iter().all(|&value| value == round));
            assert!(event.is_done());
        }
    }
    Ok(())
}

#[test]
fn pinned_memory_is_kept_through_a_transfer() -> Result<()> {
    let mut host = Tensor::<Cpu, f32, W>::pinned(Device::first()?, [1 << 20])?;
    let start = host.data()?.as_ptr();
    Tensor::<OpenCl, f32, W>::new().async_copy_from(&host)?;
    assert_eq!(host.mutable_data()?.as_ptr(), start);
    Ok(())
}

#[test]
fn a_contiguous_region_is_mapped() -> Result<()> {
    let mut tensor = Tensor::<OpenCl, i16, Any>::from_vec([3, 2], vec![1, 2, 3, 4, 5, 6])?;
    let before = tensor.clone();
    tensor.share_sub_buffer_mut([1, 2], [1, 0])?.with_mutable_data(|row| row.fill(0))?;
    assert_eq!([&tensor, &before].map(|tensor| tensor.with_data(|all| all.iter().sum::<i16>()).unwrap()), [14, 21]);
    tensor.set_shape(Region { shape: [3, 2], valid_shape: [3, 1], offset: [0, 1] })?;
    assert_eq!(tensor.with_data(|_| ()).unwrap_err().kind(), ErrorKind::Shape);
    tensor.copy_from(&TensorView::<Cpu, i16, Any>::from_ndarray(
        ndarray::array![[7, 0], [8, 0], [9, 0]].slice(ndarray::s![.., ..1]),
    )?)?;
    assert_eq!(tensor.to_vec()?, [7, 8, 9]);
    Ok(())
}

#[test]
fn a_tensor_that_the_device_cannot_hold_is_refused() {
    assert_eq!(Tensor::<OpenCl, f32, HW>::zeroed([1 << 20, 1 << 20]).unwrap_err().kind(), ErrorKind::Limit);
}
