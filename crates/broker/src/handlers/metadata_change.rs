//! What the admin APIs that change the metadata share. A change is in effect when its reply is out.

/// Carries out a decision. If it cannot be stored, each success among the response's `results`
/// is withdrawn.
macro_rules! change_metadata {
    ($call:ident, $decide:ident($($argument:expr),*), $results:ident) => {{
        let settings = &$call.env.settings;
        let decide = |image: &_| clattering_metadata::$decide(image, settings, $($argument),*);
        let (stored, mut response) = $call.services.metadata.change(decide).await;
        if let Err(refusal) = stored {
            for result in response.$results.iter_mut().filter(|result| result.error_code == 0) {
                result.error_code = refusal.code.code();
                result.error_message = Some(refusal.message.clone().into());
            }
        }
        response
    }};
}

pub(super) use change_metadata;
