//! Protobuf's text format. It is read with no schema, because every fork of Caffe adds fields of its own.

use buffa::text::{ScalarKind, Token, TokenKind, Tokenizer, unescape_str};
use saber::{Result, error};

use crate::import::settings::{Setting, Settings};

pub(super) fn parse(bytes: &[u8]) -> Result<Settings> {
    // A comment in another encoding than UTF-8 does no harm.
    fields(&mut Tokenizer::new(&String::from_utf8_lossy(bytes)))
}

/// The fields up to the end of a message. The tokenizer checks the grammar, and bounds the depth.
fn fields(tokens: &mut Tokenizer<'_>) -> Result<Settings> {
    let (mut settings, mut name) = (Settings::default(), "");
    loop {
        let token = tokens.read().map_err(|cause| error!(Format, "it is damaged or cut off: {cause}"))?;
        let setting = match token.kind {
            TokenKind::Eof | TokenKind::MessageClose => return Ok(settings),
            TokenKind::ListOpen | TokenKind::ListClose => continue,
            TokenKind::Name => {
                name = token.raw;
                continue;
            }
            TokenKind::MessageOpen => Setting::Group(fields(tokens)?),
            TokenKind::Scalar => scalar(token)
                .ok_or_else(|| error!(Format, "line {}: cannot read {}", tokens.line_col(token.pos).0, token.raw))?,
        };
        settings.0.entry(name.to_owned()).or_default().push(setting);
    }
}

fn scalar(token: Token<'_>) -> Option<Setting> {
    let float = |text: &str| text.parse().ok().map(Setting::Float);
    match token.scalar_kind {
        ScalarKind::String => unescape_str(token.raw).ok().map(|text| Setting::Text(text.into_owned())),
        ScalarKind::Literal => float(token.raw).or_else(|| Some(Setting::Text(token.raw.to_owned()))),
        ScalarKind::Number => {
            token.raw.parse().ok().map(Setting::Int).or_else(|| float(token.raw.trim_end_matches(['f', 'F'])))
        }
    }
}
