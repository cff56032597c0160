//! How an API fails, which faults and ACLs must know, and the three forms that most APIs have.

use clattering_protocol::Request;

use crate::services::faults::{RequestPart, Selector};

pub(crate) trait ErrorForm: Request + Clone + Send + Sync {
    /// Says whether `selector` covers any part of this request.
    fn is_named_by(&self, selector: &Selector) -> bool;

    /// Says whether its reply has a place for this error.
    fn can_show(&self, _version: i16, _code: i16) -> bool {
        true
    }

    /// Returns the reply in which every part has failed with `code`.
    fn refusal(&self, version: i16, code: i16) -> Self::Response;

    /// Splits the request into the parts that `selector` covers, and the others if there are any.
    fn divide(self, _selection: &Selector) -> (Self, Option<Self>) {
        (self, None)
    }

    /// Adds the response for the parts that were served to the refusal of the others.
    fn merge(_refusal: &mut Self::Response, _served: Self::Response, _selection: &Selector) {}
}

/// The parts of such a request succeed or fail on their own.
pub(crate) trait Divisible: ErrorForm {
    fn find_part(&self, test: &dyn Fn(RequestPart<'_>) -> bool) -> Option<RequestPart<'_>>;

    /// Splits the request into the parts that pass `test`, and the others if there are any.
    fn split(self, test: &dyn Fn(RequestPart<'_>) -> bool) -> (Self, Option<Self>);
}

/// Adds an empty item, to be filled in.
pub(crate) fn added<T: Default>(list: &mut Vec<T>) -> &mut T {
    list.push_mut(T::default())
}

/// Implements [`ErrorForm`] for a request that succeeds or fails as a whole.
macro_rules! top_level_error {
    ($request:ty $(, group: $group:ident)? $(, |$version:ident, $reply:ident| $adjust:expr)?) => {
        impl $crate::api::ErrorForm for $request {
            fn is_named_by(&self, selector: &$crate::services::faults::Selector) -> bool {
                selector.covers($crate::services::faults::RequestPart::default()$(.of_group(&self.$group))?)
            }

            fn refusal(&self, _version: i16, code: i16) -> Self::Response {
                let reply = Self::Response::default().with_error_code(code);
                $(let ($version, $reply) = (_version, reply); let reply = $adjust;)?
                reply
            }
        }
    };
}

/// Implements [`ErrorForm`] for a request that has a list, and gets a result for each item.
macro_rules! by_item {
    ($request:ty: $items:ident => $results:ident, |$item:ident, $result:ident| $part:expr, $fill:expr) => {
        impl $crate::api::ErrorForm for $request {
            fn is_named_by(&self, selector: &$crate::services::faults::Selector) -> bool {
                $crate::api::Divisible::find_part(self, &|part| selector.covers(part)).is_some()
            }

            fn refusal(&self, _: i16, code: i16) -> Self::Response {
                let mut reply = Self::Response::default();
                for $item in &self.$items {
                    let $result = $crate::api::added(&mut reply.$results);
                    $result.error_code = code;
                    $fill;
                }
                reply
            }

            fn divide(self, selector: &$crate::services::faults::Selector) -> (Self, Option<Self>) {
                $crate::api::Divisible::split(self, &|part| selector.covers(part))
            }

            fn merge(
                refusal: &mut Self::Response,
                served: Self::Response,
                _: &$crate::services::faults::Selector,
            ) {
                refusal.$results.extend(served.$results);
            }
        }

        impl $crate::api::Divisible for $request {
            fn find_part(
                &self,
                test: &dyn Fn($crate::services::faults::RequestPart<'_>) -> bool,
            ) -> Option<$crate::services::faults::RequestPart<'_>> {
                self.$items.iter().map(|$item| $part).find(|part| test(*part))
            }

            fn split(
                mut self,
                test: &dyn Fn($crate::services::faults::RequestPart<'_>) -> bool,
            ) -> (Self, Option<Self>) {
                let mut rest = self.clone();
                self.$items.retain(|$item| test($part));
                rest.$items.retain(|$item| !test($part));
                (self, Some(rest).filter(|rest| !rest.$items.is_empty()))
            }
        }
    };
}

/// Implements [`ErrorForm`] for a request that names partitions, and gets a result for each.
macro_rules! by_partition {
    (
        $request:ty: $topics:ident[$($key:ident),+].$partitions:ident => $answers:ident.$results:ident,
        |$whole:ident, $topic:ident, $asked:ident, $result:ident| $part:expr, $fill:expr
        $(, without $wait:ident)?
    ) => {
        impl $crate::api::ErrorForm for $request {
            fn is_named_by(&self, selector: &$crate::services::faults::Selector) -> bool {
                $crate::api::Divisible::find_part(self, &|part| selector.covers(part)).is_some()
            }

            fn refusal(&self, _: i16, code: i16) -> Self::Response {
                let mut reply = Self::Response::default();
                for topic in &self.$topics {
                    let answer = $crate::api::added(&mut reply.$answers);
                    $(answer.$key.clone_from(&topic.$key);)+
                    for $asked in &topic.$partitions {
                        let $result = $crate::api::added(&mut answer.$results);
                        $result.error_code = code;
                        $fill;
                    }
                }
                reply
            }

            fn divide(self, selector: &$crate::services::faults::Selector) -> (Self, Option<Self>) {
                $crate::api::Divisible::split(self, &|part| selector.covers(part))
            }

            /// Some clients keep only one entry for each topic.
            fn merge(refusal: &mut Self::Response, served: Self::Response, selector: &$crate::services::faults::Selector) {
                if selector.partition.is_none() {
                    return refusal.$answers.extend(served.$answers);
                }
                for answer in served.$answers {
                    match refusal.$answers.iter_mut().find(|it| $(it.$key == answer.$key)&&+) {
                        Some(same) => same.$results.extend(answer.$results),
                        None => refusal.$answers.push(answer),
                    }
                }
            }
        }

        impl $crate::api::Divisible for $request {
            fn find_part(&self, test: &dyn Fn($crate::services::faults::RequestPart<'_>) -> bool) -> Option<$crate::services::faults::RequestPart<'_>> {
                let $whole = self;
                self.$topics.iter().find_map(|$topic| {
                    $topic.$partitions.iter().map(|$asked| $part).find(|part| test(*part))
                })
            }

            fn split(self, test: &dyn Fn($crate::services::faults::RequestPart<'_>) -> bool) -> (Self, Option<Self>) {
                let $whole = &self;
                let [covered, rest] = [true, false].map(|is_covered| {
                    let mut half = self.clone();
                    $(half.$wait = 0;)?
                    for (kept, $topic) in half.$topics.iter_mut().zip(&self.$topics) {
                        kept.$partitions.retain(|$asked| test($part) == is_covered);
                    }
                    half.$topics.retain(|topic| !topic.$partitions.is_empty());
                    half
                });
                (covered, Some(rest).filter(|rest| !rest.$topics.is_empty()))
            }
        }
    };
}

pub(crate) use {by_item, by_partition, top_level_error};
