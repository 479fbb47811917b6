//! Networks that are written in code, their gradients, and a trainer. It needs the cargo feature `train`.
//!
//! ```
//! use anakin::train::{Network, Optimizer, Trainer};
//! use anakin::{Cpu, Math, Net};
//!
//! let network = Network::new(7);
//! let x = network.input::<f32>("x", &["batch".into(), 2.into()])?;
//! let y = x.linear("hidden", 16)?.tanh()?.linear("out", 1)?;
//! let loss = y.squared_error(network.input("wanted", &["batch".into(), 1.into()])?)?;
//!
//! let mut trainer = Trainer::<Cpu>::new(loss, Optimizer::adam(0.02))?;
//! let (pairs, xor) = ([0.0_f32, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0], [0.0_f32, 1.0, 1.0, 0.0]);
//! for _ in 0..300 {
//!     trainer.step(&[("x", ([4, 2], &pairs).into()), ("wanted", ([4, 1], &xor).into())])?;
//! }
//!
//! let mut net: Net<Cpu> = Net::new(&trainer.graph(&[("y", y.into())])?)?;
//! let outputs = net.run(&[("x", ([4, 2], &pairs).into())])?;
//! assert_eq!(outputs.get::<f32>("y")?.round()?.abs()?.to_vec()?, xor);
//! # Ok::<(), anakin::Error>(())
//! ```

mod checkpoint;
mod exchange;
mod layers;
mod losses;
mod network;
mod optimizer;
mod step;
mod trainer;
mod var;

pub use exchange::Imported;
pub use losses::CrossEntropy;
pub use network::Network;
pub use optimizer::Optimizer;
pub use trainer::Trainer;
pub use var::{AnyVar, Var};
