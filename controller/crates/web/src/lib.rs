//! Web search, and pages as Markdown. Whatever a server sends is bounded in size, depth and time.

mod error;
mod fetch;
mod html;
mod page;
pub mod pdf;
mod search;

pub use self::{
    error::WebError,
    fetch::{Download, body, download, parse_url, within},
    page::{Page, extract},
    search::{Hit, KEY_VARIABLES, Service},
};
