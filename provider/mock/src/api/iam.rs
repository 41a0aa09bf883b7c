//! Tokens.

use axum::http::header::AUTHORIZATION;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::json;

use super::{Answer, ApiError, Reply, Request};
use crate::{clock::later, inventory::uuid, state::State};

pub(super) fn token(state: &mut State, request: &Request) -> Answer {
    if request.form.get("grant_type").is_none_or(|grant| grant != "urn:ibm:params:oauth:grant-type:apikey") {
        return Err(ApiError::bad("BXNIM0109E", "The form needs the grant_type of an API key."));
    }
    if request.form.get("apikey").is_none_or(|key| !state.api_keys.contains(key)) {
        return Err(ApiError::bad("BXNIM0415E", "Provided API key could not be found."));
    }
    let (now, lifetime) = (state.now, state.settings.token_lifetime);
    let expiry = later(now, lifetime);
    let claims = json!({
        "iat": now.timestamp(), "exp": expiry.timestamp(), "jti": uuid(),
        "account": {"valid": true, "bss": state.settings.account},
    });
    let parts = [r#"{"alg":"RS256","typ":"JWT"}"#, &claims.to_string(), "unsigned"];
    let token = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part)).join(".");
    state.tokens.retain(|_, expiry| *expiry > now);
    state.tokens.insert(token.clone(), expiry);
    Reply::ok(&json!({
        "access_token": token, "refresh_token": "not_supported", "token_type": "Bearer",
        "expires_in": lifetime.as_secs(), "expiration": expiry.timestamp(), "scope": "ibm openid",
    }))
}

pub(super) fn authenticate(state: &State, request: &Request) -> Result<(), ApiError> {
    match request.header(AUTHORIZATION).strip_prefix("Bearer ").map(|token| state.tokens.get(token)) {
        Some(Some(expiry)) if *expiry > state.now => Ok(()),
        Some(_) => Err(ApiError::new(401, "token_invalid", "The token is not valid or has expired.")),
        None => Err(ApiError::new(401, "token_missing", "The request has no bearer token.")),
    }
}
