//! Finds the devices, asks what they can do, and opens them.

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};

use ocl::core::{self as cl, DeviceFpConfig, DeviceInfoResult as Answer, DeviceType};

use super::programs::Programs;
use super::tuning::{Kind, Settings, Tuning};
use super::{Context, lock};
use crate::device::{Device, DeviceInfo};
use crate::{Result, ensure, error};

macro_rules! ask {
    ($device:expr, $question:ident) => {
        match cl::get_device_info($device, cl::DeviceInfo::$question)? {
            Answer::$question(answer) => answer,
            other => return Err(error!(Device, "the OpenCL driver gives {other:?} as {}", stringify!($question))),
        }
    };
}

/// The limits and options of a device that kernels must heed.
#[derive(Clone)]
pub(super) struct Abilities {
    pub has_doubles: bool,
    /// Whether it computes in `f16`, with infinity for what overflows.
    pub has_halves: bool,
    /// Whether division and square roots can be exact, as quantizing needs them to be.
    pub rounds_division: bool,
    /// Whether two launches of one kernel may run at once. PoCL 3 aborts if the later has the widest grid so far.
    pub overlaps_launches: bool,
    pub largest_buffer: u64,
    pub local_bytes: u64,
    pub argument_bytes: usize,
}

struct Found {
    info: DeviceInfo,
    platform: cl::PlatformId,
    id: cl::DeviceId,
}

fn examine(platform: cl::PlatformId, id: cl::DeviceId) -> Result<Option<Found>> {
    let is_usable =
        ask!(id, Available) && ask!(id, CompilerAvailable) && ask!(id, Version) >= cl::OpenclVersion::new(1, 2);
    let info = DeviceInfo {
        index: 0,
        name: ask!(id, Name).trim().into(),
        platform: cl::get_platform_info(platform, cl::PlatformInfo::Name)?.to_string(),
        driver: ask!(id, DriverVersion),
        is_gpu: ask!(id, Type).contains(DeviceType::GPU),
        shares_host_memory: ask!(id, HostUnifiedMemory),
        compute_units: ask!(id, MaxComputeUnits) as usize,
        memory: ask!(id, GlobalMemSize),
    };
    Ok(is_usable.then_some(Found { info, platform, id }))
}

fn search() -> Result<Vec<Found>> {
    let mut count = 0;
    // SAFETY: with no list to fill, the call only writes the count. `ocl` would retry for ten seconds if it is zero.
    let status = unsafe { cl::ffi::clGetPlatformIDs(0, std::ptr::null_mut(), &mut count) };
    ensure!(status == 0 && count > 0, Device, "there is no OpenCL platform; install the OpenCL driver of the GPU");
    let mut found = Vec::new();
    // A driver that is installed without its hardware fails here, and must not hide the others.
    for platform in cl::get_platform_ids()? {
        for id in cl::get_device_ids(platform, Some(DeviceType::ALL), None).unwrap_or_default() {
            found.extend(examine(platform, id).inspect_err(|error| log::debug!("{error}")).ok().flatten());
        }
    }
    ensure!(!found.is_empty(), Device, "none of the {count} OpenCL platforms has a device for OpenCL 1.2");
    found.sort_by_key(|found| (!found.info.is_gpu, found.info.shares_host_memory));
    found.iter_mut().enumerate().for_each(|(index, found)| found.info.index = index);
    Ok(found)
}

/// Searches once: some drivers are not safe to start from two threads.
fn found() -> Result<&'static [Found]> {
    static FOUND: OnceLock<Result<Vec<Found>>> = OnceLock::new();
    FOUND.get_or_init(search).as_deref().map_err(Clone::clone)
}

pub(crate) fn describe() -> Result<Vec<DeviceInfo>> {
    Ok(found()?.iter().map(|found| found.info.clone()).collect())
}

pub(crate) fn open(index: usize) -> Result<Device> {
    static OPEN: Mutex<BTreeMap<usize, Device>> = Mutex::new(BTreeMap::new());
    let mut open = lock(&OPEN);
    if let Some(&device) = open.get(&index) {
        return Ok(device);
    }
    let device = open_with(index, &Settings::from_environment()?)?;
    Ok(*open.entry(index).or_insert(device))
}

/// A new context on a device, which is never closed. Tests try each kind of tuning with it.
pub fn open_with(index: usize, settings: &Settings) -> Result<Device> {
    let found = found()?.get(index).ok_or_else(|| error!(Device, "there is no OpenCL device {index}"))?;
    let (id, info) = (found.id, found.info.clone());
    let abilities = Abilities {
        has_doubles: ask!(id, Extensions).contains("cl_khr_fp64"),
        has_halves: ask!(id, Extensions).contains("cl_khr_fp16")
            && ask!(id, HalfFpConfig).contains(DeviceFpConfig::ROUND_TO_NEAREST | DeviceFpConfig::INF_NAN),
        // Mobile GPUs often lack it, so a test of their tuning does without.
        rounds_division: settings.kind != Some(Kind::Mobile)
            && ask!(id, SingleFpConfig).contains(DeviceFpConfig::CORRECTLY_ROUNDED_DIVIDE_SQRT),
        overlaps_launches: info.platform != "Portable Computing Language",
        largest_buffer: ask!(id, MaxMemAllocSize).min(settings.largest_buffer.unwrap_or(u64::MAX)),
        local_bytes: ask!(id, LocalMemSize),
        argument_bytes: ask!(id, MaxParameterSize),
    };
    // Adreno has local memory, but its cache serves products as well.
    let has_fast_local_memory =
        ask!(id, LocalMemType) == cl::DeviceLocalMemType::Local && !info.name.to_lowercase().contains("adreno");
    let kind = match (info.is_gpu, has_fast_local_memory) {
        (false, _) => Kind::Cpu,
        (true, false) => Kind::Mobile,
        (true, true) => Kind::Desktop,
    };
    let largest_group = ask!(id, MaxWorkGroupSize).min(settings.largest_group.unwrap_or(usize::MAX));
    let tuning = Tuning::new(settings.kind.unwrap_or(kind), ask!(id, NativeVectorWidthFloat) as usize, largest_group);
    let raw = cl::create_context(Some(&cl::ContextProperties::new().platform(found.platform)), &[id], None, None)?;
    log::info!("opened {} ({}), tuned as {:?}", info.name, info.platform, tuning.kind);
    let (programs, pool, uploads, shared) =
        (Programs::new(settings.cache.clone()), <_>::default(), <_>::default(), OnceLock::new());
    Ok(Device(Box::leak(Box::new(Context { info, id, raw, abilities, tuning, programs, pool, uploads, shared }))))
}
