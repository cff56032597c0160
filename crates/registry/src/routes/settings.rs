//! The routes of configs and modes.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Outcome};
use crate::content::json_bytes;
use crate::document::Object;
use crate::error::{Code, Error};
use crate::limits::MAX_METADATA_BYTES;
use crate::record::Record;
use crate::registry::{Action, Registry};
use crate::request::Request;
use crate::settings::{Config, Mode};
use crate::subject::Subject;

const INVALID_LEVEL: &str = "Invalid compatibility level. Valid values are none, backward, forward, \
                             full, backward_transitive, forward_transitive, and full_transitive";
const INVALID_MODE: &str =
    "Invalid mode. Valid values are READWRITE, READONLY, READONLY_OVERRIDE and IMPORT.";

impl Registry<'_> {
    /// Everybody may read the settings of a context, since they apply to each of its subjects.
    fn require_to_read(&self, scope: &Subject) -> Result<(), Error> {
        if scope.is_context() { Ok(()) } else { self.require(Action::Describe, scope) }
    }

    fn require_to_alter(&self, scope: &Subject) -> Result<(), Error> {
        scope.check_name()?;
        if scope.is_context() {
            self.require_admin()
        } else {
            self.require(Action::AlterConfigs, scope)
        }
    }

    pub(super) fn show_config(&self, request: &Request, scope: &Subject) -> Outcome {
        self.require_to_read(scope)?;
        if scope.is_global() || request.flag("defaultToGlobal") {
            return Ok(Answer::new(self.state.config(scope)));
        }
        let message =
            format!("Subject '{scope}' does not have subject-level compatibility configured");
        let own = self.state.own_config(scope);
        own.map(Answer::new).ok_or_else(|| Error::new(Code::ConfigNotFound, message))
    }

    /// Changes the fields that the request has, and keeps the others.
    pub(super) fn set_config(&self, request: &Request, scope: &Subject) -> Outcome {
        self.require_to_alter(scope)?;
        // A request and its reply say `compatibility`, where a stored config has another name.
        let mut fields: Object = request.body(MAX_METADATA_BYTES)?;
        let level = fields.remove("compatibility").or_else(|| fields.remove("compatibilityLevel"));
        let level = level.filter(|it| !it.is_null()).map(|it| {
            let level = it.as_str().and_then(|it| it.parse().ok());
            level.ok_or_else(|| Error::new(Code::InvalidLevel, INVALID_LEVEL))
        });
        let change = Config::deserialize(Value::Object(fields)).map_err(|cause| {
            Error::new(Code::InvalidBody, format!("The body is not valid: {cause}"))
        })?;
        let mut reply = json!(Config { compatibility_level: None, ..change.clone() });
        let change = Config { compatibility_level: level.transpose()?, ..change };
        if let Some(level) = change.compatibility_level {
            reply["compatibility"] = level.name().into();
        }
        if change == Config::default() {
            return Err(Error::new(Code::InvalidLevel, INVALID_LEVEL));
        }
        self.require_writable(scope)?;

        let old = self.state.own_config(scope);
        let config = change.or(old.unwrap_or(&Config::default()));
        let bytes = json_bytes(&config);
        if bytes > MAX_METADATA_BYTES {
            let message =
                format!("The config has {bytes} bytes, and the limit is {MAX_METADATA_BYTES}.");
            return Err(Error::new(Code::InvalidBody, message));
        }
        if bytes > old.map_or(0, json_bytes) {
            self.state.check_room(bytes)?;
        }
        let is_new = old != Some(&config);
        Ok(Answer::after(is_new.then(|| Record::Config(scope.clone(), Some(config.into()))), reply))
    }

    /// Replies with the config that was there before.
    pub(super) fn delete_config(&self, scope: &Subject) -> Outcome {
        self.require_to_alter(scope)?;
        self.require_writable(scope)?;
        let own = self.state.own_config(scope);
        let old = if scope.is_global() { Some(self.state.config(scope)) } else { own.cloned() };
        let old = old.ok_or_else(|| Error::no_subject(scope))?;
        Ok(Answer::after(own.map(|_| Record::Config(scope.clone(), None)), old))
    }

    pub(super) fn show_mode(&self, request: &Request, scope: &Subject) -> Outcome {
        self.require_to_read(scope)?;
        let inherits = scope.is_global() || request.flag("defaultToGlobal");
        let mode = if inherits { Some(self.state.mode(scope)) } else { self.state.own_mode(scope) };
        let message = format!("Subject '{scope}' does not have subject-level mode configured");
        let mode = mode.ok_or_else(|| Error::new(Code::ModeNotFound, message))?;
        Ok(Answer::new(json!({ "mode": mode })))
    }

    pub(super) fn set_mode(&self, request: &Request, scope: &Subject) -> Outcome {
        self.require_to_alter(scope)?;
        let fields: Object = request.body(MAX_METADATA_BYTES)?;
        let name = fields.get("mode").and_then(Value::as_str).unwrap_or("").to_ascii_uppercase();
        let mode = Mode::deserialize(Value::String(name));
        let mode = mode.map_err(|_| Error::new(Code::InvalidMode, INVALID_MODE))?;
        if mode == Mode::Import {
            // An import chooses ids, which all subjects of the context share.
            self.require_admin()?;
            let is_entering = self.state.mode(scope) != Mode::Import && !request.flag("force");
            if is_entering && self.state.versions_in(scope).any(|it| !it.deleted) {
                return Err(Error::not_permitted(
                    "Cannot import since found existing subjects. Set force=true to import anyway.",
                ));
            }
        }
        let old = self.state.own_mode(scope);
        if old.is_none() && !scope.is_global() {
            self.state.check_room(0)?;
        }
        let record = (old != Some(mode)).then(|| Record::Mode(scope.clone(), Some(mode)));
        Ok(Answer::after(record, json!({ "mode": mode })))
    }

    /// Replies with the mode that was there before.
    pub(super) fn delete_mode(&self, scope: &Subject) -> Outcome {
        self.require_to_alter(scope)?;
        let own = self.state.own_mode(scope);
        let old = own.or(scope.is_global().then(Mode::default));
        let old = old.ok_or_else(|| Error::no_subject(scope))?;
        Ok(Answer::after(own.map(|_| Record::Mode(scope.clone(), None)), json!({ "mode": old })))
    }
}
