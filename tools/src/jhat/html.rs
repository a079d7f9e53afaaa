//! The parts that jhat's pages are made of.

use std::fmt::Display;

use indicatif::{HumanBytes, HumanCount};

pub(super) use crate::markup::{Html, html};

/// A heading that begins with `#` is over a column of numbers.
pub(super) fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [Html; N]>) -> Html {
    let class = |heading: &str| if heading.starts_with('#') { "number" } else { "" };
    let cell = |(cell, heading): (Html, &str)| html!(r#"<td class="{}">{}</td>"#, class(heading), cell);
    let row = |row: [Html; N]| html!("<tr>{}</tr>\n", Html::from_iter(row.into_iter().zip(headings).map(cell)));
    let body: Html = rows.into_iter().map(row).collect();
    if body.0.is_empty() {
        return html!(r#"<p class="quiet">None.</p>"#);
    }
    let head = headings.map(|text| html!(r#"<th class="{}">{}</th>"#, class(text), text.trim_start_matches('#')));
    html!("<table><thead><tr>{}</tr></thead><tbody>{}</tbody></table>", Html::from_iter(head), body)
}

pub(super) fn section(title: impl Into<Html>, body: Html) -> Html {
    html!("<section><h2>{}</h2>{}</section>\n", title.into(), body)
}

pub(super) fn figures<const N: usize>(figures: [(&str, Html); N]) -> Html {
    let figures = figures.map(|(name, value)| html!("<div><dt>{}</dt><dd>{}</dd></div>", name, value));
    html!(r#"<dl class="figures">{}</dl>"#, Html::from_iter(figures))
}

pub(super) fn note(text: impl Display) -> Html {
    html!(r#"<p class="quiet">{}</p>"#, text)
}

pub(super) fn count(count: u64) -> Html {
    HumanCount(count).into()
}

pub(super) fn size(bytes: u64) -> Html {
    html!(r#"<data value="{0}" title="{0} bytes">{1}</data>"#, bytes, HumanBytes(bytes))
}
