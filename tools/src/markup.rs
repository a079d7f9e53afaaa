//! Builds markup so that text stays text: a string becomes [`Html`] only by being escaped.

use std::fmt::Display;

#[derive(Default)]
pub(crate) struct Html(pub String);

/// Like `format!`, with a literal of markup and arguments that are [`Html`] or text.
macro_rules! html {
    ($markup:literal $(, $part:expr)* $(,)?) => {
        // `concat!` keeps the literal from capturing variables, which would not be escaped.
        $crate::markup::Html(format!(concat!($markup) $(, $crate::markup::Html::from($part).0)*))
    };
}
pub(crate) use html;

impl<T: Display> From<T> for Html {
    fn from(text: T) -> Self {
        let text = crate::heap_report::printable(&text.to_string());
        Self(text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;"))
    }
}

impl FromIterator<Html> for Html {
    fn from_iter<I: IntoIterator<Item = Html>>(parts: I) -> Self {
        Self(parts.into_iter().map(|part| part.0).collect())
    }
}
