//! The operators of the domain `com.microsoft`.

mod attention;
mod blocks;
mod fused;
mod grouped_query;
mod norms;
mod quantized;

use super::table::Operators;

pub(super) fn register(operators: &mut Operators) {
    // Published models name these in the default domain too.
    norms::register_skips(&mut operators.domain(""));
    let table = &mut operators.domain("com.microsoft");
    attention::register(table);
    blocks::register(table);
    fused::register(table);
    grouped_query::register(table);
    norms::register(table);
    quantized::register(table);
}
