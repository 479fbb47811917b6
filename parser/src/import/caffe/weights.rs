//! The blobs of a `.caffemodel`, which stay in the file.

use std::collections::HashMap;

use prost::Message;
use saber::{Context, DataType, Result, Shape, element_count, ensure, error};

use crate::import::value::Value;
use crate::onnx::wire::{self, Header, Lazy};
use crate::storage::{Store, Stored, checked_shape};

#[derive(Message)]
struct NetProto {
    #[prost(message, repeated, tag = "2")]
    older_layers: Vec<OlderLayerProto>,
    #[prost(message, repeated, tag = "100")]
    layers: Vec<LayerProto>,
}

#[derive(Message)]
struct LayerProto {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "7")]
    blobs: Vec<Lazy<BlobProto>>,
}

/// The best known classifiers were published with a current prototxt, but with weights in this form.
#[derive(Message)]
struct OlderLayerProto {
    #[prost(message, optional, tag = "1")]
    oldest: Option<()>,
    #[prost(string, tag = "4")]
    name: String,
    #[prost(message, repeated, tag = "6")]
    blobs: Vec<Lazy<BlobProto>>,
}

#[derive(Message)]
struct BlobProto {
    #[prost(int64, tag = "1")]
    num: i64,
    #[prost(int64, tag = "2")]
    channels: i64,
    #[prost(int64, tag = "3")]
    height: i64,
    #[prost(int64, tag = "4")]
    width: i64,
    #[prost(message, optional, tag = "7")]
    shape: Option<ShapeProto>,
}

impl Header for BlobProto {
    /// Floats, and the floats or halves of NVIDIA's and OpenCV's files.
    const RAW_TAGS: &[u32] = &[5, 12];
}

#[derive(Message)]
struct ShapeProto {
    #[prost(int64, repeated, tag = "1")]
    dim: Vec<i64>,
}

/// The blobs of each layer that has any, by the layer's name.
pub(super) struct Weights {
    store: Store,
    layers: HashMap<String, Vec<Lazy<BlobProto>>>,
}

impl Weights {
    pub fn read(store: &Store) -> Result<Self> {
        let net: NetProto = wire::decode(store, 0..store.len()).within(|| "the caffemodel is cut off or damaged")?;
        ensure!(
            net.older_layers.iter().all(|layer| layer.oldest.is_none()),
            Unsupported,
            "the caffemodel has an older form, version 0; convert it with Caffe's upgrade_net_proto_binary"
        );
        let older = net.older_layers.into_iter().map(|layer| (layer.name, layer.blobs));
        let layers = older.chain(net.layers.into_iter().map(|layer| (layer.name, layer.blobs)));
        Ok(Self { store: store.clone(), layers: layers.filter(|(_, blobs)| !blobs.is_empty()).collect() })
    }

    pub fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    pub fn of(&self, layer: &str) -> Result<Vec<Blob>> {
        let blob = |(position, Lazy { fields, raw }): (usize, &Lazy<BlobProto>)| {
            let four_axes = [fields.num, fields.channels, fields.height, fields.width];
            let shape = checked_shape(fields.shape.as_ref().map_or(&four_axes[..], |shape| &shape.dim))?;
            let raw = raw.ok_or_else(|| error!(Unsupported, "its blob {position} holds no f32 or f16 numbers"))?;
            let (name, offset) = (format!("{layer}.{position}"), self.store.len() - raw.before_end);
            Ok(Blob { name, shape, store: self.store.clone(), offset, len: raw.len })
        };
        self.layers.get(layer).into_iter().flatten().enumerate().map(blob).collect()
    }
}

/// One of a layer's weights. Older files give each four axes, so the layer says which shape it means.
pub(super) struct Blob {
    name: String,
    pub shape: Shape,
    store: Store,
    offset: u64,
    len: u64,
}

impl Blob {
    pub fn as_stored(&self) -> Result<Value> {
        self.as_shape(&self.shape)
    }

    /// One size of -1 takes what is left.
    pub fn shaped(&self, sizes: impl IntoIterator<Item = i64>) -> Result<Value> {
        let (sizes, count): (Vec<_>, _) = (sizes.into_iter().collect(), element_count(&self.shape)?);
        let given = element_count(&checked_shape(&sizes.iter().map(|size| size.abs()).collect::<Vec<_>>())?)?;
        let rest = (count / given.max(1)) as i64;
        let shape = checked_shape(&sizes.iter().map(|&size| if size == -1 { rest } else { size }).collect::<Vec<_>>())?;
        let fits = element_count(&shape)? == count;
        ensure!(fits, Shape, "the prototxt needs weights of {sizes:?}, but the caffemodel has {:?}", self.shape);
        self.as_shape(&shape)
    }

    fn as_shape(&self, shape: &[usize]) -> Result<Value> {
        let are_halves = self.len / 2 == element_count(shape)? as u64;
        let encoding = if are_halves { DataType::F16 } else { DataType::F32 };
        let stored = Stored { store: self.store.clone(), offset: self.offset, encoding };
        Ok(Value::Constant(stored.into_weight(DataType::F32, shape, Some(self.len))?, Some(self.name.clone())))
    }
}
