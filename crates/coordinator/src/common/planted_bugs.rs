//! `scripts/simulate --planted` switches on deliberate bugs, to show that the simulation finds them.
//!
//! The bugs are compiled only with the cargo feature `planted-bugs`, which no other crate enables.
//! The variable `PLANTED_BUG` then names the one that is active.

#[cfg(all(feature = "planted-bugs", not(debug_assertions)))]
compile_error!("the feature planted-bugs is for the simulation, and not for a release build");

/// Runs a statement or rebinds a variable if the named bug is active. In the product's build, this
/// macro expands to nothing.
macro_rules! plant_bug {
    ($name:literal, $variable:ident = $wrong:expr) => {
        #[cfg(feature = "planted-bugs")]
        let $variable = if crate::common::planted_bugs::is_active($name) { $wrong } else { $variable };
    };
    ($name:literal, if $condition:expr, $action:expr) => {
        #[cfg(feature = "planted-bugs")]
        if crate::common::planted_bugs::is_active($name) && $condition {
            $action;
        }
    };
    ($name:literal, $action:expr) => {
        plant_bug!($name, if true, $action)
    };
}
pub(crate) use plant_bug;

#[cfg(feature = "planted-bugs")]
pub(crate) fn is_active(name: &str) -> bool {
    use std::sync::LazyLock;
    static ACTIVE: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("PLANTED_BUG").ok());
    ACTIVE.as_deref() == Some(name)
}
