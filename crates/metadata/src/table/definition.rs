//! What the tables say about one setting, and the short forms that they are written in.

pub const INT_MAX: &str = "2147483647";
pub const LONG_MAX: &str = "9223372036854775807";
pub const MINUTE: i64 = 60_000;
pub const HOUR: i64 = 60 * MINUTE;

/// A setting's type. The numbers are those of DescribeConfigs.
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

/// What a value must satisfy beyond its type.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    Any,
    Between(i64, i64),
    /// The value, or each item of a list, is one of these.
    OneOf(&'static [&'static str]),
    /// From 0 to 1.
    Fraction,
    /// From 1 to 9, or -1.
    GzipLevel,
    /// `*`, or a list of `PARTITION:BROKER`.
    Replicas,
    /// `earliest`, `latest`, or `by_duration:` and an ISO 8601 duration.
    OffsetReset,
    /// Anything that does not start as an internal topic's name does.
    DeadLetterTopic,
    /// A list in which a repeat is an error.
    DistinctTags,
}

#[derive(Clone, Copy, Debug)]
pub struct Definition {
    pub name: &'static str,
    pub kind: Kind,
    pub default: Option<&'static str>,
    pub rule: Rule,
    /// Not read-only: this broker setting may be altered while the broker runs.
    pub dynamic: bool,
    /// Left out of descriptions unless it is set.
    pub hidden: bool,
    /// The broker settings behind a topic or group setting, strongest first, each with its unit.
    pub inherits: &'static [(&'static str, i64)],
    /// Present exactly when the setting takes effect.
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
