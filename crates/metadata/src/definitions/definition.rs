//! A definition describes one setting. The tables build their definitions with the short functions
//! here.

pub const INT_MAX: &str = "2147483647";
pub const LONG_MAX: &str = "9223372036854775807";
pub const MINUTE: i64 = 60_000;
pub const HOUR: i64 = 60 * MINUTE;

/// This is a setting's type. The numbers are those of DescribeConfigs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Boolean = 1,
    String = 2,
    Int = 3,
    Short = 4,
    Long = 5,
    Double = 6,
    List = 7,
    Class = 8,
    Password = 9,
}

/// A rule is what a value must satisfy beyond its type.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    Any,
    Between(i64, i64),
    /// The value, or each item of a list, is one of these.
    OneOf(&'static [&'static str]),
    /// The value is from 0 to 1.
    Fraction,
    /// The value is from 1 to 9, or -1.
    GzipLevel,
    /// The value is `*`, or a list of `PARTITION:BROKER`.
    Replicas,
    /// The value is `earliest`, `latest`, or `by_duration:` and an ISO 8601 duration.
    OffsetReset,
    /// The value does not start with `__`, as an internal topic's name does.
    DeadLetterTopic,
    /// The value is a list in which no item repeats.
    DistinctTags,
}

#[derive(Clone, Copy, Debug)]
pub struct Definition {
    pub name: &'static str,
    pub kind: Kind,
    pub default: Option<&'static str>,
    pub rule: Rule,
    /// A dynamic broker setting may be altered while the broker runs.
    pub dynamic: bool,
    /// A hidden setting is left out of descriptions unless it is set.
    pub hidden: bool,
    /// A topic or group setting inherits from these broker settings, in order of precedence. Each
    /// comes with its unit.
    pub inherits: &'static [(&'static str, i64)],
    /// A setting has a description exactly when it takes effect.
    pub doc: Option<&'static str>,
}

macro_rules! constructors {
    ($($function:ident => $kind:ident),*) => {$(
        pub const fn $function(name: &'static str) -> Definition {
            Definition::new(name, Kind::$kind)
        }
    )*};
}

constructors! {
    boolean => Boolean, string => String, int => Int, short => Short, long => Long,
    double => Double, list => List, class => Class, password => Password
}

impl Definition {
    const fn new(name: &'static str, kind: Kind) -> Self {
        let (default, rule, doc) = (None, Rule::Any, None);
        Self { name, kind, default, rule, dynamic: false, hidden: false, inherits: &[], doc }
    }

    pub const fn or(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }

    pub const fn rule(self, rule: Rule) -> Self {
        Self { rule, ..self }
    }

    pub const fn min(self, min: i64) -> Self {
        self.between(min, i64::MAX)
    }

    pub const fn between(self, min: i64, max: i64) -> Self {
        self.rule(Rule::Between(min, max))
    }

    pub const fn one_of(self, choices: &'static [&'static str]) -> Self {
        self.rule(Rule::OneOf(choices))
    }

    pub const fn dynamic(self) -> Self {
        Self { dynamic: true, ..self }
    }

    pub const fn hidden(self) -> Self {
        Self { hidden: true, ..self }
    }

    pub const fn inherits(self, inherits: &'static [(&'static str, i64)]) -> Self {
        Self { inherits, ..self }
    }

    pub const fn doc(self, doc: &'static str) -> Self {
        Self { doc: Some(doc), ..self }
    }
}
