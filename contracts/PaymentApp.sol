// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.17;

/// The rules of a payment channel, as the Nitro adjudicator asks for them. It holds no funds.
///
/// Turns 0 and 1 need every participant's signature. The payee, who is the last participant,
/// may sign turn 2 alone, to redeem a voucher from the payer, who is the first.
contract PaymentApp {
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

    /// Bit `i` of `signedBy` is set if the adjudicator found participant `i`'s signature.
    struct RecoveredPart {
        VariablePart state;
        uint256 signedBy;
    }

    /// Reverts, with the reason, unless `candidate` is supported.
    function stateIsSupported(
        FixedPart memory fixedPart,
        RecoveredPart[] memory proof,
        RecoveredPart memory candidate
    ) external pure returns (bool, string memory) {
        uint256 count = fixedPart.participants.length;
        require(count >= 2 && count < 256, 'bad participant count');
        uint256 everyone = (1 << count) - 1;

        if (proof.length == 0) {
            require(candidate.state.turnNum <= 1, 'turn needs a proof');
            require(candidate.signedBy == everyone, 'not signed by all');
            return (true, '');
        }

        require(proof.length == 1 && proof[0].state.turnNum == 1, 'proof is not turn 1');
        require(proof[0].signedBy == everyone, 'proof not signed by all');
        require(candidate.state.turnNum == 2, 'redemption is not turn 2');
        require(!candidate.state.isFinal, 'redemption is final');
        require(candidate.signedBy >> (count - 1) == 1, 'redemption not signed by payee');
        uint256 total = voucherTotal(fixedPart, candidate.state.appData);
        requireMoved(proof[0].state.outcome, candidate.state.outcome, total);
        return (true, '');
    }

    function voucherTotal(
        FixedPart memory fixedPart,
        bytes memory appData
    ) private pure returns (uint256) {
        require(appData.length == 128, 'app data is not a voucher');
        (uint256 total, uint8 v, bytes32 r, bytes32 s) = abi.decode(
            appData,
            (uint256, uint8, bytes32, bytes32)
        );
        bytes32 channelId = keccak256(
            abi.encode(
                fixedPart.participants,
                fixedPart.channelNonce,
                fixedPart.appDefinition,
                fixedPart.challengeDuration
            )
        );
        bytes32 hash = keccak256(abi.encode(channelId, total));
        bytes32 message = keccak256(abi.encodePacked('\x19Ethereum Signed Message:\n32', hash));
        address signer = ecrecover(message, v, r, s);
        require(
            signer != address(0) && signer == fixedPart.participants[0],
            'voucher not signed by payer'
        );
        return total;
    }

    /// The payee signs alone, so anything that it could change here it would change against the
    /// hubs: another destination, type or sum makes their `reclaim` revert for good.
    function requireMoved(
        AssetOutcome[] memory funded,
        AssetOutcome[] memory redeemed,
        uint256 total
    ) private pure {
        require(funded.length == 1 && funded[0].allocations.length == 2, 'not a payment outcome');
        Allocation[] memory allocations = funded[0].allocations;
        require(total <= allocations[0].amount, 'voucher exceeds the funds');
        allocations[0].amount -= total;
        allocations[1].amount += total;
        require(
            keccak256(abi.encode(funded)) == keccak256(abi.encode(redeemed)),
            'outcome is not the voucher moved'
        );
    }
}
