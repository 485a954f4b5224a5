//! What rendering accepts, warns of and refuses. Nothing here runs another program.
#![cfg(test)]

mod case;
mod imports;
mod mirrors;
mod properties;
mod scale;
mod tables;
mod whole;
mod written;

use nodeup_plan::{Content, Plan};

fn text_of<'a>(plan: &'a Plan, path: &str) -> &'a str {
    match &plan.files[path].content {
        Content::Text(text) | Content::AwaitingDns { text, .. } => text,
        other => panic!("{path} holds {other:?}"),
    }
}
