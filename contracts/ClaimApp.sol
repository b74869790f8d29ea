// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.17;

/// The rules of a payment channel, as the Nitro adjudicator asks for them. It holds no funds.
///
/// Any participant can have a channel's claim window begun, once. While the window is open,
/// anyone can raise its total with a voucher from the payer, who is the first participant.
/// Afterwards one state is supported: the opening outcome with that total moved to the payee.
contract ClaimApp {
    struct FixedPart {
        address[] participants;
        uint64 channelNonce;
        address appDefinition;
        uint48 challengeDuration;
    }

    struct AssetMetadata {
        uint8 assetType;
        bytes metadata;
    }

    struct Allocation {
        bytes32 destination;
        uint256 amount;
        uint8 allocationType;
        bytes metadata;
    }

    struct AssetOutcome {
        address asset;
        AssetMetadata assetMetadata;
        Allocation[] allocations;
    }

    struct VariablePart {
        AssetOutcome[] outcome;
        bytes appData;
        uint48 turnNum;
        bool isFinal;
    }

    struct Signature {
        uint8 v;
        bytes32 r;
        bytes32 s;
    }

    struct SignedPart {
        VariablePart state;
        Signature[] signatures;
    }

    struct RecoveredPart {
        VariablePart state;
        uint256 signedBy;
    }

    struct Claim {
        FixedPart fixedPart;
        // Turn 0 or 1, signed by every participant in their order. Its app data is one word:
        // the window's length in seconds.
        SignedPart opening;
        // Empty, or `abi.encode(v, r, s)` of a participant's signature on the begin hash.
        bytes begin;
        // Empty, or `abi.encode(total, v, r, s)` of the payer's voucher.
        bytes voucher;
    }

    /// One storage slot, so that a voucher that comes with the begin needs no second write.
    struct Window {
        // The low 160 bits of the opening outcome's hash, as many as the adjudicator keeps.
        uint160 opening;
        // Block time, or zero before the window has begun.
        uint40 endsAt;
        // The total, or `LARGE` if that is in `largeTotals`.
        uint56 smallTotal;
    }

    uint56 private constant LARGE = type(uint56).max;
    bytes32 private constant BEGIN_TAG = keccak256('nitro begin 1');

    mapping(bytes32 => Window) private windows;
    mapping(bytes32 => uint256) private largeTotals;

    /// A window has begun, or its total has risen.
    event Claimed(bytes32 indexed channelId, uint256 endsAt, uint256 total);

    /// Begins windows and raises their totals. An invalid entry reverts the call. A valid one
    /// that another transaction has overtaken is passed over, so that nobody can spoil a batch
    /// by sending part of it first.
    function claim(Claim[] calldata claims) external {
        bool hasChanged = false;
        for (uint256 i = 0; i < claims.length; i++) {
            if (claimOne(claims[i])) hasChanged = true;
        }
        require(hasChanged, 'nothing to claim');
    }

    /// Both are zero before the window has begun.
    function windowOf(bytes32 channelId) external view returns (uint256 endsAt, uint256 total) {
        Window memory window = windows[channelId];
        return (window.endsAt, totalOf(channelId, window));
    }

    /// Reverts, with the reason, unless `candidate` is the state that the window has settled.
    /// It needs no proof and no signature.
    function stateIsSupported(
        FixedPart calldata fixedPart,
        RecoveredPart[] calldata,
        RecoveredPart calldata candidate
    ) external view returns (bool, string memory) {
        bytes32 channelId = idOf(fixedPart);
        Window memory window = windows[channelId];
        require(window.endsAt != 0, 'window has not begun');
        require(window.endsAt <= block.timestamp, 'window is still open');

        // With one turn only, nobody can answer a challenge and so restart its clock.
        VariablePart calldata state = candidate.state;
        require(state.turnNum == 2 && !state.isFinal, 'settlement is not turn 2');
        require(state.appData.length == 0, 'settlement has app data');

        // The whole outcome is compared: with another destination, type or sum, every `reclaim`
        // of the channel's guarantees would revert for good.
        AssetOutcome[] memory outcome = state.outcome;
        require(outcome.length == 1 && outcome[0].allocations.length == 2, 'not a payment outcome');
        uint256 total = totalOf(channelId, window);
        // Wrapping is one-to-one, so still only one outcome leads back to the opening.
        unchecked {
            outcome[0].allocations[0].amount += total;
            outcome[0].allocations[1].amount -= total;
        }
        require(fingerprint(abi.encode(outcome)) == window.opening, 'outcome is not the total moved');
        return (true, '');
    }

    /// Returns whether the entry changed its window.
    function claimOne(Claim calldata entry) private returns (bool hasChanged) {
        bytes32 channelId = idOf(entry.fixedPart);
        uint256 length = checkOpening(channelId, entry.fixedPart, entry.opening);
        bool begins = checkBegin(channelId, entry);
        uint256 claimed = checkVoucher(channelId, entry);
        uint160 opening = fingerprint(abi.encode(entry.opening.state.outcome));

        Window memory window = windows[channelId];
        if (begins && window.endsAt == 0) {
            window = Window(opening, uint40(block.timestamp + length), 0);
            hasChanged = true;
        }
        uint256 total = totalOf(channelId, window);
        if (block.timestamp < window.endsAt && opening == window.opening && claimed > total) {
            total = claimed;
            window.smallTotal = total < LARGE ? uint56(total) : LARGE;
            if (total >= LARGE) largeTotals[channelId] = total;
            hasChanged = true;
        }
        if (hasChanged) {
            windows[channelId] = window;
            emit Claimed(channelId, window.endsAt, total);
        }
    }

    /// Returns the window's length.
    function checkOpening(
        bytes32 channelId,
        FixedPart calldata fixedPart,
        SignedPart calldata opening
    ) private view returns (uint256 length) {
        VariablePart calldata state = opening.state;
        bytes32 hash = stateHash(channelId, state);
        address[] calldata participants = fixedPart.participants;
        require(fixedPart.appDefinition == address(this), 'channel of another app');
        require(participants.length >= 2, 'bad participant count');
        require(state.turnNum <= 1 && !state.isFinal, 'opening is not turn 0 or 1');

        Signature[] calldata signatures = opening.signatures;
        require(signatures.length == participants.length, 'not signed by all');
        for (uint256 i = 0; i < participants.length; i++) {
            Signature calldata by = signatures[i];
            require(signer(hash, by.v, by.r, by.s) == participants[i], 'not signed by all');
        }

        AssetOutcome[] calldata outcome = state.outcome;
        require(outcome.length == 1 && outcome[0].allocations.length == 2, 'not a payment outcome');
        require(state.appData.length == 32, 'app data is not a window');
        length = abi.decode(state.appData, (uint256));
        require(length > 0 && length <= type(uint32).max, 'app data is not a window');
    }

    /// Returns whether the entry asks to begin the window.
    function checkBegin(bytes32 channelId, Claim calldata entry) private pure returns (bool) {
        if (entry.begin.length == 0) return false;
        (uint8 v, bytes32 r, bytes32 s) = abi.decode(entry.begin, (uint8, bytes32, bytes32));
        address beginner = signer(keccak256(abi.encode(BEGIN_TAG, channelId)), v, r, s);
        address[] calldata participants = entry.fixedPart.participants;
        for (uint256 i = 0; i < participants.length; i++) {
            if (participants[i] == beginner) return true;
        }
        revert('begin not by a participant');
    }

    /// Returns the voucher's total, or zero if the entry has none.
    function checkVoucher(bytes32 channelId, Claim calldata entry) private pure returns (uint256) {
        if (entry.voucher.length == 0) return 0;
        // Turn 1 shows that every hop has its guarantee. With turn 0, a payer and payee could
        // make a hub pay on its right for a channel that nothing funds on its left.
        VariablePart calldata state = entry.opening.state;
        require(state.turnNum == 1, 'voucher needs turn 1');
        (uint256 total, uint8 v, bytes32 r, bytes32 s) = abi.decode(
            entry.voucher,
            (uint256, uint8, bytes32, bytes32)
        );
        address payer = signer(keccak256(abi.encode(channelId, total)), v, r, s);
        require(payer == entry.fixedPart.participants[0], 'voucher not signed by payer');
        require(total <= state.outcome[0].allocations[0].amount, 'voucher exceeds the funds');
        return total;
    }

    function totalOf(bytes32 channelId, Window memory window) private view returns (uint256) {
        return window.smallTotal == LARGE ? largeTotals[channelId] : window.smallTotal;
    }

    function idOf(FixedPart calldata part) private pure returns (bytes32) {
        return
            keccak256(
                abi.encode(
                    part.participants,
                    part.channelNonce,
                    part.appDefinition,
                    part.challengeDuration
                )
            );
    }

    function stateHash(
        bytes32 channelId,
        VariablePart calldata state
    ) private pure returns (bytes32) {
        return
            keccak256(
                abi.encode(channelId, state.appData, state.outcome, state.turnNum, state.isFinal)
            );
    }

    function fingerprint(bytes memory encodedOutcome) private pure returns (uint160) {
        return uint160(uint256(keccak256(encodedOutcome)));
    }

    function signer(bytes32 hash, uint8 v, bytes32 r, bytes32 s) private pure returns (address) {
        bytes32 message = keccak256(abi.encodePacked('\x19Ethereum Signed Message:\n32', hash));
        address found = ecrecover(message, v, r, s);
        require(found != address(0), 'Invalid signature');
        return found;
    }
}
