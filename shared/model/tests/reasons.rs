//! People alert on the reasons of Events, so none may go or change.

use laminate_model::Reason;

#[test]
fn events_keep_their_reasons() {
    let released = "BadAnnotation UnknownKey MissingLayer UnknownPodLabels Unreadable Limit Syntax Conflict \
        Encoding Duplicate Ambiguous SeveralDocuments BadListItem BadPath ShapeChanged DottedKey \
        OptionIgnored Refused OutOfBounds MissingKey MissingSource MissingOwner Clash Held UnmetRequest \
        BadRules BadTemplate NotInjected FrozenMount ExposedSecrets Certificate BadManifest Forbidden \
        Unreachable SyncTimeout WriteFailed OutputChanged ShutOut ActionFailed EvictionHeld";
    let current = Vec::from_iter(Reason::ALL.iter().map(|reason| reason.event_reason()));
    for reason in released.split(' ') {
        assert!(current.contains(&reason.to_owned()), "{reason}");
    }
}
