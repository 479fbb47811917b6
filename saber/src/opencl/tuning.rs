//! Vector widths and tile sizes, for each kind of device.

use std::env;
use std::path::PathBuf;

use etcetera::BaseStrategy;

use crate::{Result, bail, error};

/// The devices that one set of tile sizes suits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A GPU with fast local memory: AMD, Apple, Intel and NVIDIA.
    Desktop,
    /// A GPU that is best served by its cache, with few registers: Adreno and Mali.
    Mobile,
    /// A runtime on the CPU.
    Cpu,
}

/// What overrides a device's own answers.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The tile sizes to use.
    pub kind: Option<Kind>,
    /// The most items of a work group.
    pub largest_group: Option<usize>,
    /// The most bytes of one buffer.
    pub largest_buffer: Option<u64>,
    /// The folder for program binaries.
    pub cache: Option<PathBuf>,
}

impl Settings {
    /// Those that the environment's variables give, with the user's cache folder by default.
    pub fn from_environment() -> Result<Self> {
        let kind = match env::var("ANAKIN_OPENCL_TILES").ok().as_deref() {
            None => None,
            Some("desktop") => Some(Kind::Desktop),
            Some("mobile") => Some(Kind::Mobile),
            Some("cpu") => Some(Kind::Cpu),
            Some(other) => bail!(Value, "ANAKIN_OPENCL_TILES is {other:?}; expected desktop, mobile or cpu"),
        };
        let group = |text: String| {
            let size = text.parse().ok().filter(|&size| size >= LEAST_GROUP);
            size.ok_or_else(|| error!(Value, "ANAKIN_OPENCL_GROUP is {text:?}; expected {LEAST_GROUP} or more"))
        };
        let cache = match env::var_os("ANAKIN_CACHE_DIR") {
            Some(folder) => (!folder.is_empty()).then(|| folder.into()),
            None => etcetera::choose_base_strategy().ok().map(|folders| folders.cache_dir().join("anakin")),
        };
        Ok(Self {
            kind,
            largest_group: env::var("ANAKIN_OPENCL_GROUP").ok().map(group).transpose()?,
            largest_buffer: None,
            cache: cache.map(|folder: PathBuf| folder.join("opencl")),
        })
    }
}

/// The widest tile needs this many items for one row.
pub(super) const LEAST_GROUP: usize = 16;

/// A work group of `down × across × slices` items, each with `rows × runs` vectors of sums.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tile {
    pub down: usize,
    pub across: usize,
    /// The items that share out the depth of one sum.
    pub slices: usize,
    pub rows: usize,
    pub runs: usize,
    /// The vectors of depth that pass through local memory at a time; none if items read global memory themselves.
    pub staged_steps: usize,
}

impl Tile {
    const fn new([down, across, slices]: [usize; 3], [rows, runs]: [usize; 2], staged_steps: usize) -> Self {
        Self { down, across, slices, rows, runs, staged_steps }
    }

    pub fn items(&self) -> usize {
        self.down * self.across * self.slices
    }

    pub fn height(&self) -> usize {
        self.down * self.rows
    }

    /// The same tile, no wider than `runs` vectors, for a group of at most `items`. Both are powers of two.
    pub fn limited(self, runs: usize, items: usize) -> Self {
        let own_runs = self.runs.min(runs);
        let across = self.across.min(runs / own_runs);
        let slices = self.slices.min(items / across).max(1);
        Self { down: self.down.min(items / (across * slices)).max(1), across, slices, runs: own_runs, ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Tuning {
    pub kind: Kind,
    /// The floats of a vector.
    pub vector: usize,
    /// The most items of a group; a power of two.
    pub group: usize,
    /// The tiles of products, from the one that reads least to the one that makes the most groups.
    pub products: &'static [Tile],
    /// The tile for a product of very few rows, which is bound by reading the weights.
    pub thin_product: Tile,
    /// The tiles of attention, for many queries and for very few.
    pub attention: [Tile; 2],
}

impl Tuning {
    pub fn new(kind: Kind, native_vector: usize, largest_group: usize) -> Self {
        let (vector, group, products, thin_product, attention): (_, _, &[_], _, _) = match kind {
            Kind::Desktop => (
                4,
                256,
                &const {
                    [
                        Tile::new([16, 16, 1], [8, 1], 4),
                        Tile::new([16, 16, 1], [4, 1], 4),
                        Tile::new([8, 8, 4], [4, 1], 8),
                    ]
                },
                Tile::new([1, 4, 64], [2, 1], 0),
                [Tile::new([8, 16, 1], [4, 1], 0), Tile::new([4, 16, 1], [1, 1], 0)],
            ),
            Kind::Mobile => (
                4,
                128,
                &const { [Tile::new([16, 8, 1], [4, 2], 0), Tile::new([4, 8, 4], [4, 1], 0)] },
                Tile::new([1, 8, 16], [1, 1], 0),
                [Tile::new([8, 8, 1], [2, 1], 0), Tile::new([4, 16, 1], [1, 1], 0)],
            ),
            // Processors with vectors of 16 floats have 32 registers, and most others 16.
            Kind::Cpu if native_vector >= 16 => (
                16,
                64,
                &const { [Tile::new([16, 1, 1], [6, 4], 0)] },
                Tile::new([1, 1, 1], [1, 4], 0),
                [Tile::new([8, 1, 1], [6, 4], 0), Tile::new([4, 1, 1], [1, 4], 0)],
            ),
            Kind::Cpu => (
                8,
                64,
                &const { [Tile::new([16, 4, 1], [6, 2], 0)] },
                Tile::new([1, 1, 1], [1, 8], 0),
                [Tile::new([8, 4, 1], [6, 2], 0), Tile::new([4, 1, 1], [1, 8], 0)],
            ),
        };
        Self { kind, vector, group: 1 << largest_group.clamp(1, group).ilog2(), products, thin_product, attention }
    }

    pub fn is_gpu(&self) -> bool {
        self.kind != Kind::Cpu
    }

    /// The elements of depth that a product loads at once. A CPU broadcasts single ones from memory for free.
    pub fn depth_run(&self) -> usize {
        if self.is_gpu() { self.vector } else { 1 }
    }

    /// The items of a group whose teams each reduce a row. On a CPU, a barrier costs more than a team gains.
    pub fn team_group(&self) -> usize {
        if self.is_gpu() { self.group } else { 1 }
    }
}
