//! Builds each source once for a process and, through the disk cache, once for a machine.

use std::collections::HashMap;
use std::ffi::CString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use ocl::core::{self as cl, KernelWorkGroupInfo as Question, KernelWorkGroupInfoResult as Answer};

use super::{Context, cache, lock};
use crate::{Result, bail, error};

/// The text of a program, and the items in a group of each of its kernels, which are named `entry0`, `entry1`, ..
pub(super) struct Source {
    pub name: &'static str,
    pub text: String,
    pub groups: Vec<usize>,
    pub can_fail: bool,
}

/// A kernel of a built program.
pub(super) struct Entry {
    /// Its arguments are state, so it is locked from setting them to queueing it. With it goes the launch that the next
    /// must wait for, on a driver that cannot overlap them.
    pub kernel: Mutex<(cl::Kernel, Option<cl::Event>)>,
    pub group: usize,
    /// Whether it takes a buffer to report a bad value in.
    pub can_fail: bool,
}

/// `None` if the device cannot run groups as large as the source asks for.
type Built = Result<Option<Vec<Arc<Entry>>>>;

pub(super) struct Programs {
    folder: Option<PathBuf>,
    built: Mutex<HashMap<String, Arc<OnceLock<Built>>>>,
}

impl Programs {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder, built: Mutex::default() }
    }
}

impl Context {
    pub(super) fn entries(&self, source: &Source) -> Built {
        let built = lock(&self.programs.built).entry(source.text.clone()).or_default().clone();
        // A failure may pass, as a lack of memory does.
        built
            .get_or_init(|| self.load_or_compile(source))
            .clone()
            .inspect_err(|_| drop(lock(&self.programs.built).remove(&source.text)))
    }

    fn load_or_compile(&self, source: &Source) -> Built {
        // Relaxed maths is never asked for: it turns tanh into NaN on some GPUs.
        let exact = if self.abilities.rounds_division { " -cl-fp32-correctly-rounded-divide-sqrt" } else { "" };
        let options = format!("-cl-std=CL1.2 -w{exact}");
        let key = [&self.info.platform, &self.info.name, &self.info.driver, &options, &source.text].map(String::as_str);
        let cached = self.programs.folder.as_ref().map(|folder| cache::Entry::new(folder, &key));
        if let Some(binary) = cached.as_ref().and_then(cache::Entry::read) {
            let program = cl::create_program_with_binary(&self.raw, &[self.id], &[&binary]).map_err(Into::into);
            match program.and_then(|program| self.build(&program, &options, source)) {
                Ok(entries) => return Ok(entries),
                Err(error) => log::debug!("a cached {} program does not load: {error}", source.name),
            }
        }
        log::debug!("compiling an OpenCL program for {}", source.name);
        let program = cl::create_program_with_source(&self.raw, &[text(&source.text)])?;
        let entries = self.build(&program, &options, source)?;
        if let Some(cached) = cached
            && let Ok(cl::ProgramInfoResult::Binaries(binaries)) =
                cl::get_program_info(&program, cl::ProgramInfo::Binaries)
            && let Some(Err(error)) = binaries.first().map(|binary| cached.write(binary))
        {
            log::info!("cannot keep an OpenCL program for the next start: {error}");
        }
        Ok(entries)
    }

    fn build(&self, program: &cl::Program, options: &str, source: &Source) -> Built {
        if let Err(cause) = cl::build_program(program, Some(&[self.id]), &text(options), None, None) {
            let log = cl::get_program_build_info(program, self.id, cl::ProgramBuildInfo::BuildLog);
            let log = log.map(|log| log.to_string()).ok().filter(|log| !log.trim().is_empty());
            let cause = log.unwrap_or_else(|| crate::Error::from(cause).to_string());
            bail!(Device, "{} cannot build the {} kernel: {}", self.info.name, source.name, cause.trim());
        }
        let entry = |(number, &group): (usize, &usize)| {
            let kernel = cl::create_kernel(program, format!("entry{number}"))?;
            let ask = |question| cl::get_kernel_work_group_info(&kernel, self.id, question);
            let (Answer::WorkGroupSize(items), Answer::LocalMemSize(bytes)) =
                (ask(Question::WorkGroupSize)?, ask(Question::LocalMemSize)?)
            else {
                return Err(error!(Device, "the OpenCL driver does not tell a kernel's limits"));
            };
            let entry = Entry { kernel: Mutex::new((kernel, None)), group, can_fail: source.can_fail };
            Ok((group <= items && bytes <= self.abilities.local_bytes).then(|| Arc::new(entry)))
        };
        source.groups.iter().enumerate().map(entry).collect()
    }
}

fn text(text: &str) -> CString {
    CString::new(text).expect("sources are written by this crate, with no zero byte")
}
