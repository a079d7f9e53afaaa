//! The page's files, built into the executable.

macro_rules! files {
    ($($name:literal)*) => {
        &[("base.css", vmd_tools::web::STYLE), $(($name, include_str!(concat!("page/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = files! {
    "index.html" "console.css" "graphics.css" "icon.svg"
    "main.js" "api.js" "chart.js" "counters.js" "dom.js" "flame.js" "format.js" "inventory.js" "parts.js" "repeat.js"
    "table.js" "theme.js" "token.js"
    "views/classes.js" "views/events.js" "views/leaks.js" "views/login.js" "views/logs.js" "views/monitor.js"
    "views/overview.js" "views/profile.js" "views/regions.js" "views/settings.js" "views/spaces.js"
    "views/threads.js" "views/vm.js"
    "vendor/uPlot.iife.min.js" "vendor/uPlot.min.css" "vendor/LICENSE"
};

/// The media type and the content.
pub fn find(path: &str) -> Option<(&'static str, &'static str)> {
    let name = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
    let (_, content) = FILES.iter().find(|(found, _)| *found == name)?;
    let kind = match name.rsplit('.').next()? {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "js" => "text/javascript; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    Some((kind, content))
}
