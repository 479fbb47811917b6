//! Tensors as a user sees them, with `ndarray` as the oracle.

use std::alloc::{GlobalAlloc, System};
use std::cell::Cell;
use std::ops::Range;

use anakin::ndarray::{Array, Array4, ArrayD, ArrayViewMutD, Axis, Slice, array, s};
use anakin::{
    Any, Cpu, Element, ErrorKind, HW, Input, NCHW, NCHW_C4, NHWC, Region, Result, Tensor, TensorView, TensorViewMut,
    WH, bf16, f16,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

type Matrix = Tensor<Cpu, i32, HW>;
type Dynamic = Tensor<Cpu, i32, Any>;

fn ramp(shape: &[usize]) -> ArrayD<i32> {
    Array::from_iter(1..=shape.iter().product::<usize>() as i32).into_shape_with_order(shape).unwrap()
}

fn matrix(rows: usize, columns: usize) -> Matrix {
    Matrix::from_ndarray(ramp(&[rows, columns])).unwrap()
}

#[test]
fn every_element_type_is_stored_reordered_and_written() -> Result<()> {
    fn check<D: Element>(value: D) -> Result<()> {
        let zero = D::default();
        let mut tensor = Tensor::<Cpu, D, HW>::zeroed([2, 2])?;
        let one = TensorView::<Cpu, D, HW>::from_slice([1, 1], std::slice::from_ref(&value))?;
        tensor.share_sub_buffer_mut([1, 1], [0, 1])?.copy_from(&one)?;
        assert_eq!(tensor.dtype(), D::DATA_TYPE);
        assert_eq!(tensor.to_layout::<WH>()?.data()?, [zero.clone(), zero.clone(), value.clone(), zero.clone()]);
        tensor.reshape([1, 5])?;
        assert_eq!(tensor.to_vec()?, [zero.clone(), value, zero.clone(), zero.clone(), zero]);
        Ok(())
    }
    check(f16::ONE).and(check(bf16::ONE)).and(check(1_f32)).and(check(1_f64))?;
    check(1_i8).and(check(1_i16)).and(check(1_i32)).and(check(1_i64))?;
    check(1_u8).and(check(1_u16)).and(check(1_u32)).and(check(1_u64))?;
    check(true).and(check("word".to_string()))
}

#[test]
fn a_new_tensor_is_empty_and_a_scalar_is_not() -> Result<()> {
    assert_eq!(Tensor::<Cpu>::new().shape(), [0; 4]);
    assert_eq!(Tensor::<Cpu, f32, NCHW_C4>::new().to_layout::<NHWC>()?.shape(), [0; 4]);
    assert!(Dynamic::new().data()?.is_empty());
    assert_eq!(Dynamic::zeroed([])?.data()?, [0]);
    Ok(())
}

#[test]
fn counts_tell_the_storage_from_the_region() -> Result<()> {
    let mut tensor = Tensor::<Cpu>::new();
    tensor.reshape(Region { shape: [2, 3, 4, 5], valid_shape: [1, 2, 3, 4], offset: [1, 0, 1, 0] })?;
    assert_eq!((tensor.size(), tensor.count(1..3)?, tensor.count(2..)?, tensor.count(1..1)?), (120, 12, 20, 1));
    assert_eq!((tensor.valid_size(), tensor.count_valid(1..=2)?), (24, 6));
    assert_eq!(tensor.offset(), [1, 0, 1, 0]);
    Ok(())
}

#[test]
fn vectors_and_arrays_are_taken_over() -> Result<()> {
    let (values, array) = (vec![1, 2], ramp(&[2, 2]));
    let addresses = (values.as_ptr(), array.as_ptr());
    let tensors = (Matrix::from_vec([1, 2], values)?, Matrix::from_ndarray(array)?.into_any()?.cast_layout::<WH>()?);
    assert_eq!((tensors.0.data()?.as_ptr(), tensors.1.data()?.as_ptr()), addresses);

    assert_eq!(Matrix::from_ndarray(ramp(&[3, 2]).slice_move(s![1..2, ..]))?.data()?, [3, 4]);
    assert_eq!(Matrix::from_ndarray(ramp(&[2, 2]).reversed_axes())?.data()?, [1, 3, 2, 4]);
    Ok(())
}

#[test]
fn reshape_keeps_the_storage_and_re_alloc_replaces_it() -> Result<()> {
    let mut tensor = matrix(2, 3);
    tensor.reshape([1, 2])?;
    assert_eq!((tensor.shape(), tensor.data()?), (&[1, 2][..], &[1, 2][..]));
    tensor.set_shape([3, 2])?;
    assert_eq!(tensor.data()?, [1, 2, 3, 4, 5, 6]);
    tensor.re_alloc([1, 2])?;
    assert_eq!(tensor.data()?, [0, 0]);
    assert!(tensor.set_shape([3, 2]).is_err());
    Ok(())
}

#[test]
fn a_clone_shares_until_one_side_writes() -> Result<()> {
    let writes: [fn(&mut Matrix) -> Result<()>; 3] = [
        |tensor| tensor.mutable_data().map(|data| data[0] = 0),
        |tensor| tensor.share_sub_buffer_mut([1, 1], [0, 0])?.copy_from(&Matrix::zeroed([1, 1])?),
        |tensor| tensor.async_copy_from(&Matrix::from_vec([1, 2], vec![0, 2])?)?.wait(),
    ];
    for write in writes {
        let original = matrix(1, 2);
        let mut clone = original.clone();
        assert!(std::ptr::eq(original.data()?, clone.data()?));
        write(&mut clone)?;
        assert_eq!((original.data()?, clone.data()?), (&[1, 2][..], &[0, 2][..]));
    }
    Ok(())
}

#[test]
fn a_tensor_that_uses_part_of_its_shape_is_copied_into_like_a_view() -> Result<()> {
    let mut tensor = Matrix::zeroed([2, 2])?.into_sub_buffer([2, 1], [0, 1])?;
    assert!(tensor.copy_from(&matrix(2, 2)).is_err());
    tensor.copy_from(&matrix(2, 1))?;
    tensor.set_shape([2, 2])?;
    assert_eq!(tensor.data()?, [0, 1, 0, 2]);
    Ok(())
}

#[test]
fn a_view_of_blocks_knows_its_own_channels() -> Result<()> {
    let blocked = Tensor::<Cpu, i32>::from_ndarray(ramp(&[1, 6, 1, 1]))?.to_layout::<NCHW_C4>()?;
    for (blocks, start, expected) in [(1, 0, &[1, 2, 3, 4][..]), (1, 1, &[5, 6]), (0, 2, &[])] {
        let view = blocked.share_sub_buffer([1, blocks, 1, 1, 4], [0, start, 0, 0, 0])?;
        assert_eq!(view.channels(), expected.len());
        assert_eq!(view.to_layout::<NCHW_C4>()?.into_any()?.data()?, expected);
    }
    Ok(())
}

#[test]
fn a_broadcast_array_is_viewed() -> Result<()> {
    let row = array![1, 2];
    assert_eq!(TensorView::<Cpu, i32, HW>::from_ndarray(row.broadcast((2, 2)).unwrap())?.to_vec()?, [1, 2, 1, 2]);
    Ok(())
}

#[test]
fn bad_arguments_are_errors_that_name_the_shapes() -> Result<()> {
    let (tensor, dynamic) = (matrix(2, 3), matrix(2, 3).into_any()?);
    let region = Region { shape: [2, 3], valid_shape: [2, 2], offset: [1, 0] };
    let cases: [(Result<()>, [&str; 2]); 12] = [
        (Matrix::from_vec([2, 3], vec![0; 5]).map(drop), ["[2, 3]", "5"]),
        (Matrix::zeroed(vec![1, 2, 3]).map(drop), ["HW", "[1, 2, 3]"]),
        (Tensor::<Cpu, f32, NCHW_C4>::zeroed([1; 5]).map(drop), ["NCHW_C4", "[1, 1, 1, 1, 1]"]),
        (tensor.clone().set_shape([3, 3]), ["[3, 3]", "[2, 3]"]),
        (tensor.clone().reshape(region), ["[2, 2]", "[2, 3]"]),
        (tensor.share_sub_buffer([1, 1], [usize::MAX, 0]).map(drop), ["[1, 1]", "[2, 3]"]),
        (dynamic.share_sub_buffer([1, 1], [0]).map(drop), ["[0]", "[2, 3]"]),
        (tensor.share_sub_buffer([2, 2], [0, 0])?.data().map(drop), ["[2, 2]", "[2, 3]"]),
        (tensor.clone().view_mut()?.copy_from(&matrix(3, 2)), ["[3, 2]", "[2, 3]"]),
        (tensor.count(1..3).map(drop), ["axes", "[2, 3]"]),
        (dynamic.view().cast_layout::<NCHW>().map(drop), ["NCHW", "[2, 3]"]),
        (dynamic.to_layout::<NCHW_C4>().map(drop), ["NCHW_C4", "[2, 3]"]),
    ];
    for (result, words) in cases {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Shape, "{error}");
        assert!(words.iter().all(|word| error.to_string().contains(word)), "{error}");
    }
    assert_eq!(Matrix::zeroed([usize::MAX, 2]).unwrap_err().kind(), ErrorKind::Limit);
    Ok(())
}

#[test]
fn printing_elides_the_middle_of_long_axes() -> Result<()> {
    let words = Tensor::<Cpu, String, Any>::from_vec([1], vec!["a".into()])?;
    let cases = [
        (Dynamic::zeroed([])?.to_string(), "0"),
        (Matrix::new().to_string(), "[]"),
        (format!("{:2}", matrix(2, 2)), "[[ 1,  2],\n [ 3,  4]]"),
        (matrix(1, 9).to_string(), "[[1, 2, 3, ..., 7, 8, 9]]"),
        (matrix(9, 1).to_string(), "[[1],\n [2],\n [3],\n ...,\n [7],\n [8],\n [9]]"),
        (format!("{words:?}"), "string, Any> [1]\n[\"a\"]"),
        (format!("{:?}", matrix(2, 2).into_sub_buffer([1, 1], [1, 0])?), "i32, HW> [1, 1] at [1, 0] of [2, 2]\n[[3]]"),
    ];
    for (printed, ending) in cases {
        assert!(printed.ends_with(ending), "{printed}");
    }
    Ok(())
}

/// A way to cut a view of some shape out of a larger array: its axes permuted, stepped, reversed and inset.
#[derive(Clone, Debug)]
struct Cut {
    shape: Vec<usize>,
    order: Vec<usize>,
    steps: Vec<isize>,
    inset: usize,
}

impl Cut {
    fn any(shape: &[usize]) -> impl Strategy<Value = Self> + use<> {
        let order = Just(Vec::from_iter(0..shape.len())).prop_shuffle();
        let steps = vec(prop::sample::select(&[1, 1, 1, 1, -1, -1, 2, -2]), shape.len());
        (Just(shape.to_vec()), order, steps, 0..2_usize).prop_map(|(shape, order, steps, inset)| Self {
            shape,
            order,
            steps,
            inset,
        })
    }

    fn parent(&self) -> ArrayD<i32> {
        let mut shape = self.shape.clone();
        for (axis, &place) in self.order.iter().enumerate() {
            shape[place] = (self.shape[axis] + self.inset) * self.steps[axis].unsigned_abs();
        }
        ramp(&shape)
    }

    fn strided<'a>(&self, parent: &'a mut ArrayD<i32>) -> ArrayViewMutD<'a, i32> {
        let mut view = parent.view_mut().permuted_axes(self.order.as_slice());
        view.slice_each_axis_inplace(|axis| Slice::new(0, None, self.steps[axis.axis.index()]));
        view
    }

    fn array<'a>(&self, parent: &'a mut ArrayD<i32>) -> ArrayViewMutD<'a, i32> {
        let mut view = self.strided(parent);
        view.slice_each_axis_inplace(|_| (self.inset..).into());
        view
    }

    fn tensor<'a>(&self, parent: &'a mut ArrayD<i32>) -> Result<TensorViewMut<'a, Cpu, i32, Any>> {
        let offset = vec![self.inset; self.shape.len()];
        TensorViewMut::<Cpu, i32, Any>::from_ndarray(self.strided(parent))?.into_sub_buffer(&self.shape, offset)
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn copies_between_views_agree_with_ndarray(
        (from, to) in vec(0..5_usize, 0..5).prop_flat_map(|shape| (Cut::any(&shape), Cut::any(&shape))),
    ) {
        let (mut source, mut target, mut expected) = (from.parent(), -to.parent(), -to.parent());
        let values = from.array(&mut source).to_owned();
        let is_contiguous = from.array(&mut source).is_standard_layout();
        to.array(&mut expected).assign(&values);

        let mut view = from.tensor(&mut source)?;
        to.tensor(&mut target)?.copy_from(&view)?;
        prop_assert_eq!(target, expected);
        prop_assert_eq!(&view.to_ndarray()?, &values);
        let slice = is_contiguous.then(|| values.iter().copied().collect::<Vec<_>>());
        prop_assert_eq!(view.data().ok(), slice.as_deref());
        prop_assert_eq!(view.mutable_data().ok().map(|data| data.to_vec()), slice);
    }

    #[test]
    fn views_of_views_compose(axes in vec([0..3_usize, 0..3, 0..4, 0..2], 1..4)) {
        // Each axis is four lengths: before the outer view, before the inner one, within it, and after it.
        let sums = |terms: Range<usize>| Vec::from_iter(axes.iter().map(|a| a[terms.clone()].iter().sum::<usize>()));
        let array = ramp(&sums(0..4));
        let tensor = Dynamic::from_ndarray(array.clone())?;
        let outer = tensor.share_sub_buffer(sums(1..4), sums(0..1))?;
        let inner = outer.share_sub_buffer(sums(2..3), sums(1..2))?;
        let (start, end) = (sums(0..2), sums(0..3));
        prop_assert_eq!(inner.offset(), &start);
        let expected = array.slice_each_axis(|axis| (start[axis.axis.0]..end[axis.axis.0]).into());
        prop_assert_eq!(inner.to_ndarray()?, expected);
    }

    #[test]
    fn image_layouts_agree_with_ndarray(
        (from, to) in (0..3_usize, 0..10_usize, 1..4_usize, 1..4_usize)
            .prop_flat_map(|(n, c, h, w)| (Cut::any(&[n, c, h, w]), Cut::any(&[n, h, w, c]))),
    ) {
        let (mut source, mut target) = (from.parent(), to.parent());
        let planes: Array4<i32> = from.array(&mut source).to_owned().into_dimensionality()?;
        let pixels = planes.clone().permuted_axes([0, 2, 3, 1]).into_dyn();
        let (n, c, h, w) = planes.dim();
        let blocks = Array::from_shape_fn((n, c.div_ceil(4), h, w, 4), |(n, block, h, w, lane)| {
            planes.get((n, block * 4 + lane, h, w)).copied().unwrap_or(0)
        });

        let image = from.tensor(&mut source)?.cast_layout::<NCHW>()?;
        prop_assert_eq!(&image.to_layout::<NHWC>()?.to_layout::<Any>()?.to_ndarray()?, &pixels);

        let mut blocked = Tensor::<Cpu, i32, NCHW_C4>::from_ndarray(ramp(blocks.shape()))?;
        blocked.copy_from(&image)?;
        prop_assert_eq!(blocked.to_ndarray()?, blocks.into_dyn());
        prop_assert_eq!(blocked.channels(), planes.len_of(Axis(1)));
        prop_assert_eq!(blocked.to_layout::<Any>()?.to_ndarray()?, planes.into_dyn());

        to.tensor(&mut target)?.cast_layout::<NHWC>()?.copy_from(&blocked)?;
        prop_assert_eq!(to.array(&mut target), pixels);
    }
}

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

// SAFETY: every call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: std::alloc::Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the ones needed.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: std::alloc::Layout) {
        // SAFETY: the caller's promises are the ones needed.
        unsafe { System.dealloc(block, layout) }
    }
}

#[test]
fn refilling_a_tensor_and_making_inputs_allocate_nothing() -> Result<()> {
    let array = ramp(&[2; 8]);
    let large = Dynamic::from_ndarray(array.clone())?;
    let blocked = Tensor::<Cpu, i32>::zeroed([1, 3, 2, 2])?.to_layout::<NCHW_C4>()?;
    let small = ramp(&[4, 4]);
    let stepped = TensorView::<Cpu, i32, HW>::from_ndarray(small.slice(s![.., ..;2]))?;
    let mut tensor = large.to_layout::<Any>()?;

    let before = ALLOCATIONS.get();
    tensor.copy_from(&large.share_sub_buffer([1, 2, 2, 2, 2, 2, 2, 1], [0; 8])?)?;
    tensor.copy_from(&blocked)?;
    tensor.copy_from(&stepped)?;
    assert_eq!((tensor.shape(), tensor.valid_shape()), (&[4, 2][..], &[4, 2][..]));
    tensor.copy_from(&large)?;
    tensor.reshape([3])?;
    tensor.mutable_data()?.fill(1);
    let _inputs: [Input; 3] = [(&large).into(), (&small).into(), ([2], &[1.0_f32, 2.0]).into()];
    assert_eq!(ALLOCATIONS.get(), before);
    Ok(())
}
