//! The generated part of the manual follows the code.

use std::collections::{BTreeMap, BTreeSet};
use std::{env, fs};

use framework::operators::Operators;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/operators.md");
const START: &str = "<!-- start of the generated list -->";
const END: &str = "<!-- end of the generated list -->";
const LINE_WIDTH: usize = 120;

fn operator_list() -> String {
    let (operators, mut domains) = (Operators::default(), BTreeMap::<_, BTreeSet<_>>::new());
    operators.names().for_each(|(domain, name)| _ = domains.entry(domain).or_default().insert(name));
    let mut lines = vec![String::new()];
    for (domain, names) in domains {
        let domain = if domain.is_empty() { "ai.onnx" } else { domain };
        lines.extend([String::new(), format!("**`{domain}`** ({} operators):", names.len())]);
        for word in (Vec::from_iter(names).join(", ") + ".").split(' ') {
            match lines.last_mut().filter(|line| line.len() + word.len() < LINE_WIDTH) {
                Some(line) => line.extend([" ", word]),
                None => lines.push(word.to_owned()),
            }
        }
    }
    lines.join("\n") + "\n\n"
}

#[test]
fn the_list_of_operators_is_current() {
    let page = fs::read_to_string(PAGE).unwrap().replace("\r\n", "\n");
    let (before, after) = (page.split_once(START).unwrap().0, page.split_once(END).unwrap().1);
    let current = [before, START, &operator_list(), END, after].concat();
    if env::var_os("REGENERATE").is_some() {
        return fs::write(PAGE, current).unwrap();
    }
    assert!(page == current, "docs/operators.md is stale; run `REGENERATE=1 cargo test --test manual`");
}
