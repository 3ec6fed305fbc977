//! A chart on the page. Its notes and credits are the page's own text, so they wrap and link.

use super::marks::linked;
use crate::report::draw::{Chart, Layout, Size};
use maud::{Markup, PreEscaped, html};

/// A chart is drawn for each width of column, so that its text is as large on a phone as on a desk.
const WIDTHS: [(&str, i32); 2] = [("narrow", 340), ("wide", 580)];

pub(super) fn figure(chart: &Chart) -> Markup {
    html! {
        figure data-chart=(chart.path) {
            @for (class, width) in WIDTHS {
                @let layout = Layout { size: Size::wide(width), notes: false, credits: false };
                div class=(class) { (PreEscaped(chart.svg(layout).text)) }
            }
            figcaption {
                @for note in &chart.notes { p { (note) } }
                @for credit in &chart.credits { p.credit { (linked(credit)) } }
                p { (chart.path) ": " a href={ (chart.path) ".svg" } { "SVG" } ", " a href={ (chart.path) ".png" } { "PNG" } }
            }
        }
    }
}
