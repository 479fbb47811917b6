//! Each gradient rule against finite differences in `f64`, on random sizes and numbers. The tuned kernels in `f32`
//! must then agree with that.

use anakin::train::{Network, Var};
use anakin::{Array, Attribute, Cpu, DataType, Datum, Element, ErrorKind, Filter, Math, Net, Result, Size, Tensor};
use fastrand::Rng;
use num_traits::Float;

use crate::sketch::{Sketch, assert_refused, run};

const STEP: f64 = 1e-6;
/// As shares of the largest slope, or of 1.
const TOLERANCES: [f64; 2] = [1e-6, 2e-4];

/// A model whose float inputs are `f64` or `f32`, with numbers for them.
struct Trial {
    sketch: Sketch,
    random: Rng,
    dtype: DataType,
    inputs: Vec<Array>,
}

impl Trial {
    fn within(&mut self, shape: &[usize], [low, high]: [f64; 2]) -> String {
        let numbers = std::iter::repeat_with(|| f64::from((low + (high - low) * self.random.f64()) as f32));
        self.inputs.push(Array::from_numbers(self.dtype, shape, numbers).unwrap());
        self.sketch.input(self.dtype, &shape.iter().copied().map(Some).collect::<Vec<_>>())
    }

    fn input(&mut self, shape: &[usize]) -> String {
        self.within(shape, [-2.0, 2.0])
    }

    fn shape(&mut self, rank: usize) -> Vec<usize> {
        (0..rank).map(|_| self.random.usize(1..5)).collect()
    }

    /// One that broadcasts to `shape`.
    fn part_of(&mut self, shape: &[usize]) -> Vec<usize> {
        let first = self.random.usize(..=shape.len());
        shape[first..].iter().map(|&size| if self.random.bool() { size } else { 1 }).collect()
    }

    fn ints(&mut self, count: usize, range: std::ops::Range<i64>) -> Vec<i64> {
        (0..count).map(|_| self.random.i64(range.clone())).collect()
    }

    fn indices(&mut self, shape: &[usize], size: usize) -> String {
        let indices = self.ints(shape.iter().product(), -(size as i64)..size as i64);
        self.sketch.constant(Array::from_vec(shape, indices).unwrap())
    }

    fn op(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.sketch.op(operator, inputs)
    }

    /// The spatial sizes of an input, a kernel that fits it, and the other settings of a window.
    fn window(&mut self) -> (Vec<usize>, Vec<usize>, Vec<(&'static str, Attribute)>) {
        let rank = self.random.usize(1..3);
        let (kernel, strides, dilations) = (self.ints(rank, 1..4), self.ints(rank, 1..4), self.ints(rank, 1..3));
        let sizes = (0..rank).map(|axis| (kernel[axis] * dilations[axis]) as usize + self.random.usize(..4)).collect();
        let padding = match self.random.usize(..4) {
            0 if dilations.iter().all(|&dilation| dilation == 1) => ("auto_pad", "SAME_LOWER".into()),
            _ => ("pads", (0..2 * rank).map(|i| self.random.i64(0..kernel[i % rank])).collect::<Vec<_>>().into()),
        };
        let settings = vec![
            ("kernel_shape", kernel.clone().into()),
            ("strides", strides.into()),
            ("dilations", dilations.into()),
            padding,
        ];
        (sizes, kernel.into_iter().map(|size| size as usize).collect(), settings)
    }
}

/// A net that gives a random weighted sum of the model's output, then its gradient for each input.
fn differentiated<D: Element + Float>(seed: u64, build: &dyn Fn(&mut Trial) -> String) -> Result<(Net<Cpu>, Trial)> {
    let mut trial =
        Trial { sketch: Sketch::default(), random: Rng::with_seed(seed), dtype: D::DATA_TYPE, inputs: Vec::new() };
    let output = build(&mut trial);
    trial.sketch.output(&output);
    let (network, ports) = (Network::new(0), trial.sketch.graph.inputs());
    let inputs = ports.iter().zip(&trial.inputs).map(|(port, array)| {
        network.input::<D>(&port.name, &array.shape().iter().map(|&size| Size::from(size)).collect::<Vec<_>>())
    });
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let named: Vec<_> = ports.iter().zip(&inputs).map(|(port, &input)| (port.name.as_str(), input.into())).collect();
    let y = network.import(&trial.sketch.graph, &named, |_| false)?.get::<D>(&output)?;
    let shape: Vec<_> = y.sizes().iter().map(|size| size.fixed().unwrap()).collect();
    let loss = (y * network.constant(Tensor::<Cpu, D, anakin::Any>::uniform(shape, -1.0..1.0, seed)?)?)?.sum(&[])?;
    // The inputs are outputs too, so that the graph keeps those which it does not need.
    let outputs = [vec![loss], loss.gradients(&inputs)?, inputs].concat();
    let names: Vec<_> = (0..outputs.len()).map(|number| format!("y{number}")).collect();
    let outputs: Vec<_> = names.iter().zip(outputs).map(|(name, output)| (name.as_str(), output.into())).collect();
    Ok((Net::new(&network.graph(&outputs)?)?, trial))
}

fn floats(array: &Array) -> Vec<f64> {
    array.numbers().map(|number| number.float()).collect()
}

fn check(seeds: u64, build: impl Fn(&mut Trial) -> String) {
    for seed in 0..seeds {
        let ((mut net, mut trial), (mut narrow_net, narrow)) =
            (differentiated::<f64>(seed, &build).unwrap(), differentiated::<f32>(seed, &build).unwrap());
        let results = [run(&mut net, &trial.inputs).unwrap(), run(&mut narrow_net, &narrow.inputs).unwrap()];
        for input in 0..trial.inputs.len() {
            let [exact, tuned] = [0, 1].map(|side| floats(&results[side][1 + input]));
            let scale = exact.iter().fold(1.0, |scale, slope| slope.abs().max(scale));
            assert_eq!(results[0][1 + input].shape(), trial.inputs[input].shape());
            for _ in 0..exact.len().min(24) {
                let element = trial.random.usize(..exact.len());
                let [above, below] = [STEP, -STEP].map(|step| {
                    let mut moved = trial.inputs.clone();
                    moved[input].as_mut_slice::<f64>().unwrap()[element] += step;
                    floats(&run(&mut net, &moved).unwrap()[0])[0]
                });
                let (slope, difference) = (exact[element], (above - below) / (2.0 * STEP));
                let listing = trial.sketch.listing.join("\n");
                assert!(
                    (slope - difference).abs() <= TOLERANCES[0] * scale,
                    "{slope} for {difference}, input {input} of\n{listing}"
                );
            }
            let agrees = exact.iter().zip(&tuned).all(|(a, b)| (a - b).abs() <= TOLERANCES[1] * scale);
            assert!(agrees, "{tuned:?} for {exact:?}, input {input} of\n{}", trial.sketch.listing.join("\n"));
        }
    }
}

#[test]
fn functions_of_one_number() {
    let everywhere = "Neg Abs Sign Floor Ceil Round Exp Sin Cos Atan Sinh Cosh Tanh Asinh Erf Sigmoid Swish HardSwish Gelu \
                      Relu LeakyRelu Elu Selu Celu Softplus Softsign Mish HardSigmoid";
    let domains =
        [(everywhere, [-4.0, 4.0]), ("Sqrt Log Acosh Reciprocal", [1.2, 4.0]), ("Tan Asin Acos Atanh", [-0.9, 0.9])];
    for (operator, range) in
        domains.iter().flat_map(|&(names, range)| names.split_whitespace().map(move |name| (name, range)))
    {
        check(2, |trial| {
            let x = trial.within(&[24], range);
            trial.op(operator, &[&x])
        });
    }
}

#[test]
fn functions_of_broadcast_numbers() {
    for operator in ["Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Mod", "Where", "Expand"] {
        check(6, |trial| {
            let shape = trial.shape(3);
            let [a, b] = [(); 2].map(|()| {
                let part = trial.part_of(&shape);
                trial.within(&part, [0.5, 3.0])
            });
            match operator {
                "Mod" => trial.sketch.op_with("Mod", &[&a, &b], &[("fmod", 1.into())]),
                "Where" => {
                    let (less, square) = (trial.op("Less", &[&a, &b]), trial.op("Mul", &[&b, &b]));
                    trial.op("Where", &[&less, &a, &square])
                }
                "Expand" => {
                    let sizes = trial.sketch.ints(&shape.iter().map(|&size| size as i64).collect::<Vec<_>>());
                    trial.op("Expand", &[&a, &sizes])
                }
                _ => trial.op(operator, &[&a, &b]),
            }
        });
    }
}

#[test]
fn movement() {
    check(20, |trial| {
        let (shape, axis) = (trial.shape(3), trial.random.usize(..3));
        let mut other = shape.clone();
        other[axis] = trial.random.usize(1..4);
        let (a, b, fill) = (trial.input(&shape), trial.input(&other), trial.input(&[]));
        let joined = trial.sketch.op_with("Concat", &[&a, &b, &a], &[("axis", (axis as i64).into())]);
        let pads = trial.ints(6, 0..3);
        let (pads, mode) = (trial.sketch.ints(&pads), trial.random.choice(["constant", "edge"]).unwrap());
        let padded = trial.sketch.op_with("Pad", &[&joined, &pads, &fill], &[("mode", mode.into())]);
        let turned = trial.sketch.op_with("Transpose", &[&padded], &[("perm", vec![1_i64, 2, 0].into())]);
        let steps: Vec<_> = (0..3).map(|_| trial.random.choice([1, 1, 2, -1, -3]).unwrap()).collect();
        let ends: Vec<_> = steps.iter().map(|step| step * 100).collect();
        let starts: Vec<_> = steps.iter().map(|&step| if step < 0 { -1 } else { trial.random.i64(0..2) }).collect();
        let [starts, ends, axes, steps] = [starts, ends, vec![0, 1, 2], steps].map(|list| trial.sketch.ints(&list));
        let sliced = trial.op("Slice", &[&turned, &starts, &ends, &axes, &steps]);
        trial.op("Flatten", &[&sliced])
    });
}

#[test]
fn gathers_and_scatters() {
    for operator in ["Gather", "GatherElements", "ScatterElements", "TopK"] {
        check(10, |trial| {
            let (shape, axis, mut picked) = (trial.shape(3), trial.random.usize(..3), trial.shape(3));
            (0..3).filter(|&other| other != axis).for_each(|other| picked[other] = picked[other].min(shape[other]));
            let (x, indices, along) =
                (trial.input(&shape), trial.indices(&picked, shape[axis]), ("axis", (axis as i64).into()));
            match operator {
                "ScatterElements" => {
                    let updates = trial.input(&picked);
                    trial.sketch.op_with(operator, &[&x, &indices, &updates], &[along, ("reduction", "add".into())])
                }
                "TopK" => {
                    let count = trial.sketch.ints(&[shape[axis].div_ceil(2) as i64]);
                    trial.sketch.op_with(operator, &[&x, &count], &[along])
                }
                _ => trial.sketch.op_with(operator, &[&x, &indices], &[along]),
            }
        });
    }
}

#[test]
fn resampling() {
    for mode in ["nearest", "linear", "cubic"] {
        check(4, |trial| {
            let (shape, sizes) = (trial.shape(3), trial.ints(3, 1..7));
            let (x, sizes) = (trial.input(&shape), trial.sketch.ints(&sizes));
            trial.sketch.op_with("Resize", &[&x, "", "", &sizes], &[("mode", mode.into())])
        });
    }
    // The weights of the taps follow from the crop.
    check(4, |trial| {
        let (x, start, end) = (trial.input(&[2, 5, 3]), trial.within(&[1], [0.1, 0.4]), trial.within(&[1], [0.6, 0.9]));
        let (crop, size) =
            (trial.sketch.op_with("Concat", &[&start, &end], &[("axis", 0.into())]), trial.sketch.ints(&[4]));
        let mapping = ("coordinate_transformation_mode", "tf_crop_and_resize".into());
        trial.sketch.op_with(
            "Resize",
            &[&x, &crop, "", &size],
            &[("mode", "linear".into()), mapping, ("axes", vec![1_i64].into())],
        )
    });
}

#[test]
fn reductions() {
    for operator in ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceLogSumExp", "ReduceL2"] {
        check(6, |trial| {
            let (shape, axes): (_, Vec<_>) = (trial.shape(3), (0..3).filter(|_| trial.random.bool()).collect());
            let (x, axes) = (trial.within(&shape, [0.5, 1.5]), trial.sketch.ints(&axes));
            trial.op(operator, &[&x, &axes])
        });
    }
    check(6, |trial| {
        let (x, axis) = (trial.input(&[4, 3]), trial.sketch.ints(&[1]));
        let zeros = std::iter::repeat_with(|| trial.random.u8(..3) == 0);
        let factors = Array::from_numbers(trial.dtype, &[4, 3], zeros).unwrap();
        // Exactly zero at the chosen elements, with a slope of one.
        let roots = floats(&trial.inputs[0]).into_iter().zip(floats(&factors)).map(|(x, is_zero)| x * is_zero);
        let roots = trial.sketch.constant(Array::from_numbers(trial.dtype, &[4, 3], roots).unwrap());
        let factors = trial.op("Sub", &[&x, &roots]);
        trial.op("ReduceProd", &[&factors, &axis])
    });
}

#[test]
fn work_along_an_axis() {
    for operator in ["Softmax", "LogSoftmax", "CumSum", "LayerNormalization", "RMSNormalization"] {
        check(6, |trial| {
            let (shape, axis) = ([trial.shape(2), vec![5]].concat(), trial.random.usize(..3));
            let (x, along) = (trial.input(&shape), ("axis", (axis as i64).into()));
            match operator {
                "CumSum" => {
                    let axis = trial.sketch.constant(Array::scalar(axis as i64));
                    trial.op(operator, &[&x, &axis])
                }
                "Softmax" | "LogSoftmax" => trial.sketch.op_with(operator, &[&x], &[along]),
                _ => {
                    let scale = trial.input(&shape[axis..]);
                    trial.sketch.op_with(operator, &[&x, &scale], &[along, ("stash_type", 11.into())])
                }
            }
        });
    }
}

#[test]
fn products() {
    check(30, |trial| {
        let (batch, sizes) = (trial.shape(2), trial.shape(3));
        let [a, b] = [0, 1].map(|side| match trial.random.u8(..6) {
            0 => trial.input(&sizes[1..2]),
            _ => {
                let shape = [&trial.part_of(&batch), &sizes[side..side + 2]].concat();
                trial.input(&shape)
            }
        });
        trial.op("MatMul", &[&a, &b])
    });
}

#[test]
fn attention() {
    check(4, |trial| {
        let [query, keys, values] = [[2, 4, 3, 5], [2, 2, 3, 5], [2, 2, 3, 2]].map(|shape| trial.input(&shape));
        let causal = i64::from(trial.random.bool());
        trial.sketch.op_with("Attention", &[&query, &keys, &values], &[("is_causal", causal.into())])
    });
}

#[test]
fn convolutions() {
    for operator in ["Conv", "ConvTranspose"] {
        check(40, |trial| {
            let ((sizes, kernel, mut settings), counts) = (trial.window(), trial.shape(4));
            let [batch, groups, channels, filters] = counts[..] else { unreachable!() };
            let first = if operator == "Conv" { [groups * filters, channels] } else { [groups * channels, filters] };
            let x = trial.input(&[&[batch, groups * channels], &sizes[..]].concat());
            let (weights, bias) = (trial.input(&[&first, &kernel[..]].concat()), trial.input(&[groups * filters]));
            settings.push(("group", (groups as i64).into()));
            trial.sketch.op_with(operator, &[&x, &weights, &bias], &settings)
        });
    }
}

#[test]
fn pools() {
    for operator in ["MaxPool", "AveragePool", "LpPool"] {
        check(30, |trial| {
            let ((sizes, _, mut settings), planes) = (trial.window(), trial.shape(2));
            let x = trial.input(&[planes, sizes].concat());
            settings.push(("ceil_mode", trial.random.i64(0..2).into()));
            settings.extend((operator == "AveragePool").then(|| ("count_include_pad", trial.random.i64(0..2).into())));
            trial.sketch.op_with(operator, &[&x], &settings)
        });
    }
}

/// The gradient of the sum of `function`, which must have a free first size.
fn gradient_at(x: &[f32], shape: &[usize], function: fn(Var<'_>) -> Result<Var<'_>>) -> Result<Vec<f32>> {
    let network = Network::new(0);
    let sizes: Vec<Size> = ["batch".into()].into_iter().chain(shape[1..].iter().map(|&size| size.into())).collect();
    let input = network.input("x", &sizes)?;
    let mut net: Net<Cpu> = Net::new(&network.graph(&[("slopes", function(input)?.gradients(&[input])?[0].into())])?)?;
    net.run(&[("x", (shape, x).into())])?.get::<f32>("slopes")?.to_vec()
}

#[test]
fn ties_and_free_sizes() -> Result<()> {
    let pooled = gradient_at(&[2.0, 2.0, 1.0, 3.0], &[1, 1, 4], |x| {
        x.pool(anakin::Pooling::Max, &anakin::Window::new([2]).strided(2))
    });
    assert_eq!(pooled?, [1.0, 0.0, 0.0, 1.0]);
    assert_eq!(gradient_at(&[2.0, 2.0, 1.0], &[3], |x| x.max(&[]))?, [0.5, 0.5, 0.0]);
    assert_eq!(gradient_at(&[-1.0, 0.0, 1.0], &[3], |x| x.relu())?, [0.0, 0.0, 1.0]);
    assert_eq!(gradient_at(&[1.0; 4], &[4], |x| x.slice(0, 1..)?.slice(0, ..-1)?.mean(&[]))?, [0.0, 0.5, 0.5, 0.0]);
    assert_eq!(gradient_at(&[1.0; 2], &[2], |x| x.resize([4], Filter::Linear))?, [2.0, 2.0]);
    assert_eq!(gradient_at(&[1.5; 2], &[2], |x| x.cast::<i32>()?.cast())?, [0.0, 0.0]);
    // The gradient of a gradient.
    assert_eq!(gradient_at(&[1.0, 2.0], &[2], |x| Ok((x.square()? * x)?.gradients(&[x])?[0]))?, [6.0, 12.0]);
    Ok(())
}

#[test]
fn slopes_are_finite_at_kinks_and_in_branches_that_are_not_taken() -> Result<()> {
    let slopes = |operator: &str, values: [f32; 2]| {
        let build = |trial: &mut Trial| {
            let x = trial.input(&[1, 1, 2, 1]);
            let mask = trial
                .sketch
                .constant(Array::from_vec(&[2, 2], vec![f32::NEG_INFINITY, f32::NEG_INFINITY, 0.0, 0.0]).unwrap());
            if operator == "Attention" { trial.op(operator, &[&x, &x, &x, &mask]) } else { trial.op(operator, &[&x]) }
        };
        let inputs = [Array::from_vec(&[1, 1, 2, 1], values.to_vec())?];
        run(&mut differentiated::<f32>(0, &build)?.0, &inputs).map(|results| floats(&results[1]))
    };
    let (weights, softplus) = (slopes("Identity", [0.0; 2])?, slopes("Softplus", [0.0; 2])?);
    assert!((softplus[0] - weights[0] / 2.0).abs() < 1e-6);
    assert_eq!(slopes("Elu", [100.0, 1e30])?, weights);
    assert!(slopes("Attention", [1.0, 2.0])?.iter().all(|slope| slope.is_finite()));
    Ok(())
}

#[test]
fn a_node_with_no_gradient_is_named() -> Result<()> {
    for (operator, words) in [("Det", "node \"v1\" (Det): the host function"), ("CumProd", "(CumProd): a running Mul")]
    {
        let mut sketch = Sketch::default();
        let x = sketch.input(DataType::F32, &[Some(2), Some(2)]);
        let y = match operator {
            "Det" => sketch.op(operator, &[&x]),
            _ => {
                sketch.graph.add_constant("axis", Datum::from(Array::scalar(0_i64)))?;
                sketch.op(operator, &[&x, "axis"])
            }
        };
        sketch.output(&y);
        let network = Network::new(0);
        let [input, other] = ["x", "other"].map(|name| network.input::<f32>(name, &[2.into(), 2.into()]).unwrap());
        let loss = (network.import(&sketch.graph, &[(&x, input.into())], |_| true)?.get::<f32>(&y)? * other)?;
        assert_refused(loss.gradients(&[input]), ErrorKind::Unsupported, words);
        assert_refused(loss.gradients(&[other.sum(&[0])?]), ErrorKind::Unsupported, "inputs and weights alone");
        assert_eq!(loss.gradients(&[other])?[0].sizes(), other.sizes());
    }
    Ok(())
}
