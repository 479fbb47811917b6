//! One node, run in every way that must give the same answer.

use anakin::{Array, Attribute, Auto, Datum, Device, Element, Error, Graph, Input, Net, Options, Result};

/// A tensor of these values.
pub fn tensor<T: Element>(shape: &[usize], values: &[T]) -> Array {
    Array::from_vec(shape, values.to_vec()).unwrap()
}

/// A tensor of `f32`.
pub fn floats(shape: &[usize], values: &[f32]) -> Array {
    tensor(shape, values)
}

/// A vector of `i64`.
pub fn ints(values: &[i64]) -> Array {
    tensor(&[values.len()], values)
}

/// How the inputs reach the node.
#[derive(Clone, Copy, Debug)]
enum Supply {
    Constants,
    FixedSizes,
    FreeSizes,
}

/// An operator with its attributes and inputs.
pub struct Case {
    operator: &'static str,
    opset: Option<i64>,
    attributes: Vec<(&'static str, Attribute)>,
    inputs: Vec<Option<Array>>,
}

impl Case {
    pub fn new(operator: &'static str, inputs: impl IntoIterator<Item = impl Into<Option<Array>>>) -> Self {
        Self { operator, opset: None, attributes: Vec::new(), inputs: inputs.into_iter().map(Into::into).collect() }
    }

    pub fn opset(self, version: i64) -> Self {
        Self { opset: Some(version), ..self }
    }

    pub fn with(mut self, name: &'static str, value: impl Into<Attribute>) -> Self {
        self.attributes.push((name, value.into()));
        self
    }

    /// Asserts the outputs, with the inputs as constants, of fixed sizes and of free sizes, plain and tuned.
    #[track_caller]
    pub fn gives(&self, expected: impl IntoIterator<Item = Array>) {
        let expected: Vec<_> = expected.into_iter().collect();
        for supply in [Supply::Constants, Supply::FixedSizes, Supply::FreeSizes] {
            for options in [Options::new().cpu().plain_interpreter(), tuned()] {
                let context = format!("{} {:?} with {supply:?}, {options:?}", self.operator, self.attributes);
                let found =
                    self.run(supply, &options, expected.len()).unwrap_or_else(|error| panic!("{context}: {error}"));
                for (found, expected) in found.iter().zip(&expected) {
                    let found = found.tensor().unwrap();
                    assert!(is_close(found, expected), "{context}: {}, not {}", show(found), show(expected));
                }
            }
        }
    }

    /// Asserts an error that has `words` in it, however the inputs are supplied.
    #[track_caller]
    pub fn is_refused(&self, words: &str) {
        for supply in [Supply::Constants, Supply::FixedSizes, Supply::FreeSizes] {
            let error: Error = self.run(supply, &tuned(), 1).expect_err(self.operator);
            assert!(error.to_string().contains(words), "{} with {supply:?}: {error}", self.operator);
        }
    }

    fn run(&self, supply: Supply, options: &Options, outputs: usize) -> Result<Vec<Datum>> {
        let (mut graph, mut fed) = (Graph::<Auto>::new(), Vec::new());
        let names: Vec<_> = self
            .inputs
            .iter()
            .enumerate()
            .map(|(i, input)| input.as_ref().map_or(String::new(), |_| format!("x{i}")))
            .collect();
        for (name, array) in names.iter().zip(&self.inputs).filter_map(|(name, array)| Some((name, array.as_ref()?))) {
            let datum = Datum::from(array.clone());
            if let Supply::Constants = supply {
                graph.add_constant(name, &datum)?;
            } else {
                let sizes: Vec<_> =
                    array.shape().iter().map(|&size| matches!(supply, Supply::FixedSizes).then_some(size)).collect();
                graph.add_input(name, array.dtype(), &sizes)?;
                fed.push((name.as_str(), datum));
            }
        }
        let results: Vec<_> = (0..outputs).map(|i| format!("y{i}")).collect();
        let [inputs, results] = [&names, &results].map(|names| names.iter().map(String::as_str).collect::<Vec<_>>());
        self.opset.map_or(Ok(()), |version| graph.set_opset("", version))?;
        graph.add_op(self.operator, &inputs, &results, &self.attributes)?;
        results.iter().try_for_each(|name| graph.register_output(name))?;
        let mut net: Net<Auto> = Net::with_options(&graph, options)?;
        let fed: Vec<(&str, Input)> = fed.iter().map(|(name, datum)| (*name, datum.into())).collect();
        Ok(net.run(&fed)?.to_vec()?.into_iter().map(|(_, datum)| datum.clone()).collect())
    }
}

/// `ANAKIN_TEST_DEVICE=0` runs the cases on that OpenCL device, in place of the CPU.
fn tuned() -> Options {
    std::env::var("ANAKIN_TEST_DEVICE")
        .map_or(Options::new().cpu(), |name| Options::new().device(Device::find(&name).unwrap()))
}

fn is_close(found: &Array, expected: &Array) -> bool {
    let near =
        |(a, b): (f64, f64)| a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= 1e-5 * b.abs().clamp(0.1, f64::MAX);
    let pairs = || found.numbers().zip(expected.numbers()).map(|(a, b)| (a.float(), b.float()));
    let same_kind = (found.dtype(), found.shape()) == (expected.dtype(), expected.shape());
    found == expected || same_kind && expected.dtype().is_float() && pairs().all(near)
}

fn show(array: &Array) -> String {
    let numbers: Vec<_> = array.numbers().map(|number| number.to_string()).collect();
    format!("{} {:?} {:?}", array.dtype(), array.shape(), array.as_slice::<String>().unwrap_or(&numbers))
}
