//! What the tests of both binaries share.

mod front;
mod markers;

pub use front::*;
pub use markers::*;
use mock_ibmcloud::{MockCloud, Route};

/// The end of a Machine that was replaced once and then deleted: two VSIs, one after the other, and no call twice.
#[track_caller]
pub fn assert_two_vsis_came_and_went(cloud: &MockCloud) {
    let [old, new] = &cloud.history()[..] else { panic!("{:#?}", cloud.history()) };
    assert!(old.gone_at.is_some_and(|gone| gone <= new.appeared_at) && new.gone_at.is_some(), "{old:#?} {new:#?}");
    assert_eq!([Route::CreateInstance, Route::DeleteInstance].map(|route| cloud.count(route)), [2, 2]);
}
