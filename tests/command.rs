//! `anakin run` and `anakin pack`, as a shell sees them.

mod sketch;

use std::fs;
use std::process::Command;

use anakin::{Cpu, DataType, Graph, Result};
use tempfile::TempDir;

/// A folder with `one.anakin` (`y = (a - b) * factor`), `two.anakin` (also `difference`), and `a.bin` and `b.bin`.
struct Folder(TempDir);

fn raw(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

impl Folder {
    fn new() -> Result<Self> {
        let (folder, mut graph) = (tempfile::tempdir()?, Graph::<Cpu>::new());
        ["a", "b"].iter().try_for_each(|name| graph.add_input(name, DataType::F32, &[None, Some(2)]))?;
        graph.add_constant("factor", ([1], &[10.0_f32]))?;
        graph.add_op("Sub", &["a", "b"], &["difference"], &[])?;
        graph.add_op("Mul", &["difference", "factor"], &["y"], &[])?;
        for (output, file) in [("y", "one.anakin"), ("difference", "two.anakin")] {
            graph.register_output(output)?;
            graph.save(folder.path().join(file))?;
        }
        for (file, values) in [("a.bin", &[5.0, 7.0][..]), ("b.bin", &[1.0, 2.0]), ("single.bin", &[2.0])] {
            fs::write(folder.path().join(file), raw(values))?;
        }
        Ok(Self(folder))
    }

    /// Standard output and standard error, once the exit status is as expected.
    #[track_caller]
    fn exits(&self, status: i32, line: &str) -> [String; 2] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_anakin"));
        let output =
            command.args(line.split_whitespace()).current_dir(&self.0).env_remove("RUST_LOG").output().unwrap();
        let texts = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "anakin {line}: {texts:?}");
        texts
    }

    fn read(&self, file: &str) -> Vec<u8> {
        fs::read(self.0.path().join(file)).unwrap()
    }
}

#[test]
fn files_fill_inputs_by_name_and_then_in_order() -> Result<()> {
    let folder = Folder::new()?;
    for (inputs, expected) in [
        ("--input a.bin --input b.bin", [40.0, 50.0]),
        ("--input b.bin --input a=a.bin", [40.0, 50.0]),
        ("--input input_1=a.bin --input input_0=b.bin", [-40.0, -50.0]),
        ("--input a.bin --input b.bin --input factor=single.bin", [8.0, 10.0]),
    ] {
        assert_eq!(folder.exits(0, &format!("run --model one.anakin {inputs} --output y.bin")), ["", ""]);
        assert_eq!(folder.read("y.bin"), raw(&expected), "{inputs}");
    }
    Ok(())
}

#[test]
fn outputs_are_printed_or_written_in_formats_that_it_reads_again() -> Result<()> {
    let (folder, run) = (Folder::new()?, "run --model two.anakin --input a.bin --input b.bin");
    assert_eq!(folder.exits(0, run)[0], "y: f32 [1, 2] = [40.0, 50.0]\ndifference: f32 [1, 2] = [4.0, 5.0]\n");
    for (flag, ending) in [("", "npy"), ("--format pb", "pb"), ("--format bin", "bin")] {
        folder.exits(0, &format!("{run} --output new/folder/ {flag}"));
        let inputs = format!("--input new/folder/output_0.{ending} --input new/folder/output_1.{ending}");
        assert_eq!(folder.exits(0, &format!("run --model one.anakin {inputs}"))[0], "y: f32 [1, 2] = [360.0, 450.0]\n");
    }
    folder.exits(0, &format!("{run} --output both.npz"));
    let mut graph = Graph::<Cpu>::new();
    graph.load(folder.0.path().join("two.anakin"))?;
    graph.cut(&["difference", "y"], &["difference"])?;
    graph.save(folder.0.path().join("echo.anakin"))?;
    assert_eq!(folder.exits(0, "run --model echo.anakin --input both.npz")[0], "difference: f32 [1, 2] = [4.0, 5.0]\n");
    Ok(())
}

#[test]
fn with_no_input_it_uses_seeded_values_and_says_so() -> Result<()> {
    let (folder, run) =
        (Folder::new()?, "run --model one.anakin --shape a=3x2 --target auto --precision fp32 --threads 2");
    let [results, notes] = folder.exits(0, run);
    assert!(results.starts_with("y: f32 [3, 2]") && notes.contains("seeded random"), "{results} {notes}");
    assert_eq!(folder.exits(0, run)[0], results);
    Ok(())
}

#[test]
fn a_benchmark_reports_every_time_and_keeps_the_last_result() -> Result<()> {
    let (folder, flags) = (Folder::new()?, "--benchmark --iterations 3 --json --output y.bin");
    let [report, _] = folder.exits(0, &format!("run --model one.anakin --input a.bin --input b.bin {flags}"));
    let json: serde_json::Value = serde_json::from_str(report.lines().last().unwrap()).unwrap();
    assert!(json["load_ms"].is_f64() && json["first_run_ms"].is_f64() && report.contains("median"), "{report}");
    assert_eq!((json["runs_ms"].as_array().unwrap().len(), folder.read("y.bin")), (3, raw(&[40.0, 50.0])));
    Ok(())
}

#[test]
fn a_packed_model_gives_the_same_answer() -> Result<()> {
    let folder = Folder::new()?;
    fs::copy(sketch::CLASSIFIER, folder.0.path().join("model.onnx"))?;
    folder.exits(0, "pack --model model.onnx --output packed.anakin --shape image=2x1x28x28");
    folder.exits(0, "run --model model.onnx --shape image=2x1x28x28 --output first.npy");
    folder.exits(0, "run --model packed.anakin --output second.npy");
    assert_eq!(folder.read("first.npy"), folder.read("second.npy"));
    Ok(())
}

#[test]
fn a_refusal_is_one_message_and_status_1() -> Result<()> {
    let folder = Folder::new()?;
    for (line, words) in [
        ("run --model missing.onnx", "missing.onnx"),
        ("run --model a.bin", "not an ONNX file"),
        ("run --model one.anakin --input a.bin", "no --input fills [\"b\"]"),
        ("run --model one.anakin --input c=a.bin", "its inputs are [\"a\", \"b\"]"),
        ("run --model one.anakin --input a.bin --input b.bin --input a.bin", "no input left"),
        ("run --model one.anakin --input a.bin --input single.bin", "4 bytes"),
        ("run --model one.anakin --input a.bin --input missing.npy", "missing.npy"),
        ("run --model one.anakin --shape a=2", "takes [?, 2]"),
        ("run --model two.anakin --input a.bin --input b.bin --output y.npy", "2 outputs"),
        ("run --model one.anakin --input a.bin --input b.bin --output y.txt", "must end in"),
        ("pack --model one.anakin --output missing/packed.anakin", "missing"),
    ] {
        let [results, message] = folder.exits(1, line);
        let is_one_error = message.starts_with("error: ") && message.lines().count() == 1;
        assert!(results.is_empty() && is_one_error && message.contains(words), "{line}: {message}");
    }
    Ok(())
}

#[test]
fn wrong_flags_have_status_2() -> Result<()> {
    let folder = Folder::new()?;
    for line in ["", "run", "fly", "pack --model one.anakin", "pack --model one.anakin --output p.anakin --calibrate ."]
    {
        folder.exits(2, line);
    }
    for flag in [
        "--target tpu",
        "--precision int3",
        "--node-precision y",
        "--threads 0",
        "--shape a=1xq",
        "--format pb",
        "--iterations x",
    ] {
        folder.exits(2, &format!("run --model one.anakin {flag}"));
    }
    Ok(())
}

#[test]
fn a_device_is_listed_and_chosen_or_its_lack_is_explained() -> Result<()> {
    let (folder, run) = (Folder::new()?, "run --model one.anakin --input a.bin --input b.bin");
    let answer = |flags: &str| folder.exits(0, &format!("{run} {flags}"))[0].clone();
    assert_eq!(answer("--target auto"), answer(""));
    folder.exits(2, &format!("{run} --target cpu --device 0"));
    if !cfg!(feature = "opencl") {
        for line in ["devices", &format!("{run} --target opencl")] {
            assert!(folder.exits(1, line)[1].contains("--features opencl"));
        }
        return Ok(());
    }
    assert!(folder.exits(0, "devices")[0].starts_with("0: "));
    for flags in ["--target opencl", "--device 0 --sync"] {
        assert_eq!(answer(flags), answer(""));
    }
    assert!(
        folder.exits(1, &format!("{run} --device 77"))[1].contains("no OpenCL device \"77\"; the devices are [\"0: ")
    );
    Ok(())
}

#[test]
#[cfg(all(feature = "opencl", target_os = "linux"))]
fn a_second_start_compiles_nothing_and_no_platform_is_an_error() -> Result<()> {
    let folder = Folder::new()?;
    let start = |target: &str, variable: &str, value: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_anakin"));
        command.args(["run", "--model", "one.anakin", "--target", target]).current_dir(&folder.0);
        let output = command.env("RUST_LOG", "debug").env(variable, value).output().unwrap();
        (output.status.code(), String::from_utf8_lossy(&output.stderr).into_owned())
    };
    let starts = [(); 2].map(|()| start("opencl", "ANAKIN_CACHE_DIR", "cache"));
    assert_eq!(starts.map(|(status, log)| (status, log.contains("compiling"))), [(Some(0), true), (Some(0), false)]);

    fs::create_dir(folder.0.path().join("drivers"))?;
    let (status, log) = start("opencl", "OCL_ICD_VENDORS", "./drivers");
    assert!(status == Some(1) && log.contains("there is no OpenCL platform"), "{log}");
    assert_eq!(start("auto", "OCL_ICD_VENDORS", "./drivers").0, Some(0));
    Ok(())
}

#[test]
fn calibration_reports_its_layers_and_names_a_bad_sample() -> Result<()> {
    let (folder, line) =
        (Folder::new()?, "pack --model model.onnx --output int8.anakin --precision int8 --calibrate samples");
    let samples = folder.0.path().join("samples");
    let refuses = |words: &[&str]| {
        let [_, error] = folder.exits(1, line);
        assert!(words.iter().all(|words| error.contains(words)), "{error}");
    };
    fs::copy(sketch::CLASSIFIER, folder.0.path().join("model.onnx"))?;
    refuses(&["samples"]);
    fs::create_dir(&samples)?;
    fs::write(samples.join("notes.txt"), "no sample")?;
    fs::write(samples.join("._a.bin"), "nor this")?;
    refuses(&["samples", "has no .npy"]);
    fs::write(samples.join("a.BIN"), sketch::noise(1, &[2, 28, 28]).bytes())?;
    for (bytes, cause) in [(raw(&[f32::NAN; 784]), "not finite"), (raw(&[0.5; 783]), "[1, 28, 28]")] {
        fs::write(samples.join("b.bin"), bytes)?;
        refuses(&["b.bin", cause]);
    }
    assert!(!folder.0.path().join("int8.anakin").exists());
    fs::remove_file(samples.join("b.bin"))?;
    assert!(folder.exits(0, line)[0].contains("as int8, calibrated"));
    folder.exits(0, "run --model int8.anakin");
    assert!(folder.exits(0, "run --model int8.anakin --precision fp16")[1].contains("runs in int8"));
    Ok(())
}

#[test]
fn a_packed_tie_carries_its_state_through_the_iterations() -> Result<()> {
    let folder = Folder::new()?;
    folder.exits(0, "pack --model one.anakin --tie y=b --output tied.anakin");
    let run = "run --model tied.anakin --input a.bin --iterations 2";
    assert_eq!(folder.exits(0, run)[0], "y: f32 [1, 2] = [-450.0, -630.0]\n");
    assert_eq!(folder.exits(0, &format!("{run} --input b.bin"))[0], "y: f32 [1, 2] = [-350.0, -430.0]\n");
    assert_eq!(folder.exits(0, &format!("{run} --tie-first y=b"))[0], "y: f32 [1, 2] = [50.0, 70.0]\n");
    Ok(())
}

#[test]
fn the_tools_report_and_a_dump_is_a_reference() -> Result<()> {
    let (folder, given) = (Folder::new()?, "--model one.anakin --input a.bin --input b.bin");
    let json = |line: &str| serde_json::from_str::<serde_json::Value>(&folder.exits(0, line)[0]).unwrap();
    assert_eq!(json("inspect --model one.anakin --shape a=3x2 --json")["inputs"][0]["shape"][0], 3);
    assert_eq!(json(&format!("profile {given} --csv p.csv --trace p.json --json"))["kinds"][0]["kind"], "map");
    assert_eq!(folder.exits(0, &format!("inspect {given} --html page.html --profile"))[0], "");
    assert!(["p.csv", "p.json", "page.html"].iter().all(|file| folder.read(file).len() > 100));

    assert!(folder.exits(0, &format!("validate {given} --dump right --crc"))[0].contains("  difference\n"));
    assert_eq!(json(&format!("validate {given} --reference right --json"))["values"][1]["error"], 0.0);
    let [report, error] = folder.exits(1, &format!("validate {given} --input factor=single.bin --reference right"));
    assert!(
        report.contains("1 of 2 values") && report.contains("8.00e-1") && error.contains("\"y\" differs"),
        "{report}"
    );
    for line in ["validate --reference right --dump right/", "profile --csv one.anakin", "inspect --html a.bin"] {
        assert!(folder.exits(1, &format!("{line} {given}"))[1].contains("is read by this command"), "{line}");
    }
    assert!(folder.exits(1, &format!("validate {given} --dump right --value z"))[1].contains("no value \"z\""));
    Ok(())
}

/// The shell's limit on the size of a file stands in for a full disk.
#[cfg(unix)]
#[test]
fn a_write_that_fails_leaves_the_older_file() -> Result<()> {
    let folder = Folder::new()?;
    for verb in ["run --output a.bin", "pack --output a.bin", "inspect --html a.bin"] {
        let line = format!("trap '' XFSZ; ulimit -f 0; exec \"$0\" {verb} --model one.anakin");
        let output =
            Command::new("sh").args(["-c", &line, env!("CARGO_BIN_EXE_anakin")]).current_dir(&folder.0).output()?;
        assert!(
            output.status.code() == Some(1)
                && String::from_utf8_lossy(&output.stderr).contains("a.bin: File too large"),
            "{output:?}"
        );
        assert_eq!(folder.read("a.bin"), raw(&[5.0, 7.0]));
    }
    Ok(())
}
