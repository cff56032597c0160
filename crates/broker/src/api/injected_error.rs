//! The usual way to serve a request of which some parts must fail.

use super::{Api, Call};
use crate::services::faults::{Selector, When};

/// A fault gives this error to the parts of a request that its selector covers.
#[derive(Clone, Copy)]
pub(crate) struct InjectedError<'a> {
    pub code: i16,
    pub when: When,
    pub selector: &'a Selector,
}

/// Splits the request, serves the parts that no error covers, and joins the replies.
pub(super) async fn serve_other_parts<R: Api>(
    call: Call<'_>,
    request: R,
    errors: &[InjectedError<'_>],
) -> R::Response {
    let (mut rest, mut refusals) = (Some(request), Vec::new());
    for &InjectedError { code, when, selector } in errors {
        let Some((failing, others)) = rest.take().map(|it| it.divide(selector)) else { break };
        refusals.push((failing.refusal(call.version, code), selector));
        if when == When::After {
            R::handle(call.clone(), failing).await;
        }
        rest = others;
    }
    let mut response = match rest {
        Some(rest) => R::handle(call, rest).await,
        None => refusals.pop().expect("only a refusal takes a request's parts").0,
    };
    for (mut refusal, selector) in refusals.into_iter().rev() {
        R::merge(&mut refusal, response, selector);
        response = refusal;
    }
    response
}
