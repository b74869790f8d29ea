// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.17;

interface IAdjudicator {
    function holdings(address asset, bytes32 channelId) external view returns (uint256);

    function statusOf(bytes32 channelId) external view returns (uint256);
}

interface IWindowKeeper {
    function windowOf(bytes32 channelId) external view returns (uint256 endsAt, uint256 total);
}

/// Reads hundreds of channels in one `eth_call`. It is never deployed: the node has its provider
/// run this creation code, which returns the readings in place of a contract's code.
contract BatchReader {
    /// Creation code may return 24,576 bytes (EIP-170).
    uint256 private constant MOST_WORDS = 768;
    uint256 private constant HEADER_WORDS = 3;

    /// `targets` has two words for each channel: its asset and its id.
    ///
    /// The first word returned is the size of the adjudicator's code. The next two have a bit for
    /// each channel, from the left, which is set if its window has begun. Then follow, for as many
    /// channels as fit, the holdings, the status and, if its bit is set, the window's end and total.
    constructor(IAdjudicator adjudicator, IWindowKeeper app, uint256[] memory targets) {
        uint256[MOST_WORDS] memory words;
        uint256 count = HEADER_WORDS;
        words[0] = address(adjudicator).code.length;
        bool hasApp = address(app).code.length > 0;
        for (uint256 i = 0; words[0] > 0 && 2 * i < targets.length; i++) {
            if (count + 4 > MOST_WORDS) break;
            bytes32 channelId = bytes32(targets[2 * i + 1]);
            words[count++] = adjudicator.holdings(address(uint160(targets[2 * i])), channelId);
            words[count++] = adjudicator.statusOf(channelId);
            (uint256 endsAt, uint256 total) = hasApp ? app.windowOf(channelId) : (0, 0);
            if (endsAt != 0) {
                words[1 + i / 256] |= 1 << (255 - (i % 256));
                words[count++] = endsAt;
                words[count++] = total;
            }
        }
        // solhint-disable-next-line no-inline-assembly
        assembly {
            return(words, mul(count, 32))
        }
    }
}
