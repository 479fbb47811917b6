//! The dashboard: one page that needs no network.
//!
//! `dagre.min.js` is `@dagrejs/dagre` 3.1.5 as it is published, less the link to its source map.

use serde_json::json;

use super::{Inspection, Profile};

const HEAD: &str = concat!(
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<style>\n",
    include_str!("page.css"),
    "</style>\n",
    include_str!("page.html"),
    "<script type=\"application/json\" id=\"data\">",
);
const TAIL: &str = concat!(
    "</script>\n<script>\n/*\n",
    include_str!("dagre.LICENSE"),
    "*/\n",
    include_str!("dagre.min.js"),
    "</script>\n<script type=\"module\">\n",
    include_str!("graph.js"),
    include_str!("page.js"),
    "</script>\n</html>\n",
);

impl Inspection {
    /// A page with the graph before and after optimizing, and the arena. With a `profile`, time is its colour.
    pub fn to_html(&self, title: &str, profile: Option<&Profile>) -> String {
        let data = json!({ "title": title, "inspection": self, "profile": profile }).to_string();
        // With no `<`, no name can end the element that holds it.
        [HEAD, &data.replace('<', "\\u003c"), TAIL].concat()
    }
}
