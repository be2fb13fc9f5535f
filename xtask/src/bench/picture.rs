//! A chart of steps over time, as SVG.

/// The edges of the plot, in pixels.
const LEFT: f64 = 60.0;
const RIGHT: f64 = 700.0;
const TOP: f64 = 20.0;
const BOTTOM: f64 = 280.0;

/// Grey, orange and blue, which the colour-blind can tell apart too.
const COLOURS: [&str; 3] = ["#888888", "#e69f00", "#0072b2"];

/// One training.
pub struct Curve {
    /// Its line of the legend.
    pub label: String,
    /// Seconds and steps, in order.
    pub points: Vec<(f64, u64)>,
}

/// Draws up to three curves, the last on top.
pub fn draw(curves: &[Curve]) -> String {
    let points = || curves.iter().flat_map(|curve| &curve.points);
    let last_second = points().map(|point| point.0).fold(1.0, f64::max);
    let last_step = points().map(|point| point.1).fold(1, u64::max);
    let x = |second: f64| LEFT + (RIGHT - LEFT) * second / last_second;
    let y = |step: u64| BOTTOM - (BOTTOM - TOP) * step as f64 / last_step as f64;

    let mut elements = vec![r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned()];
    for step in (0..=last_step).step_by(1000) {
        let y = y(step);
        elements.push(format!(
            r##"<path d="M{LEFT} {y:.0}H{RIGHT}" stroke="#ddd"/>"##
        ));
        elements.push(text(LEFT - 8.0, y + 4.0, "end", "black", &step.to_string()));
    }
    for minute in 0..=(last_second / 60.0) as u32 {
        let x = x(f64::from(minute) * 60.0);
        elements.push(text(
            x,
            BOTTOM + 18.0,
            "middle",
            "black",
            &minute.to_string(),
        ));
    }
    let caption = "Training step, by minutes from the start";
    elements.push(text(
        (LEFT + RIGHT) / 2.0,
        BOTTOM + 38.0,
        "middle",
        "black",
        caption,
    ));

    for (index, (curve, colour)) in curves.iter().zip(COLOURS).enumerate() {
        let place = |&(second, step): &(f64, u64)| format!("{:.1},{:.1}", x(second), y(step));
        let line = Vec::from_iter(curve.points.iter().map(place)).join(" ");
        elements.push(format!(
            r#"<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>"#
        ));
        let legend_y = TOP + 20.0 * (curves.len() - index) as f64;
        elements.push(text(LEFT + 12.0, legend_y, "start", colour, &curve.label));
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"720\" height=\"330\" \
         font-family=\"sans-serif\" font-size=\"14\">\n{}\n</svg>\n",
        elements.join("\n")
    )
}

fn text(x: f64, y: f64, anchor: &str, colour: &str, words: &str) -> String {
    format!(r#"<text x="{x:.0}" y="{y:.0}" text-anchor="{anchor}" fill="{colour}">{words}</text>"#)
}
