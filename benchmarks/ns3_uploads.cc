// Cameras upload over one link of 100 Mbit/s and 10 ms, each on its own CUBIC connection, as in twin.py.
// Arguments: the bytes of an upload, the number of cameras, and the seconds to simulate. No answer comes back.
// It prints the CPU seconds that an upload took.
#include <ctime>
#include <iostream>

#include "ns3/applications-module.h"
#include "ns3/core-module.h"
#include "ns3/internet-module.h"
#include "ns3/point-to-point-module.h"
#include "ns3/traffic-control-module.h"

using namespace ns3;

int main(int, char** argv) {
  const uint32_t size = std::stoul(argv[1]);
  const int cameras = std::stoi(argv[2]);
  const double duration = std::stod(argv[3]);
  Config::SetDefault("ns3::TcpL4Protocol::SocketType", TypeIdValue(TcpCubic::GetTypeId()));
  Config::SetDefault("ns3::TcpSocket::SegmentSize", UintegerValue(1448));
  Config::SetDefault("ns3::TcpSocket::SndBufSize", UintegerValue(32 << 20));
  Config::SetDefault("ns3::TcpSocket::RcvBufSize", UintegerValue(32 << 20));

  NodeContainer nodes(2);
  PointToPointHelper link;
  link.SetDeviceAttribute("DataRate", StringValue("100Mbps"));
  link.SetChannelAttribute("Delay", StringValue("10ms"));
  link.SetQueue("ns3::DropTailQueue", "MaxSize", StringValue("625000B"));
  NetDeviceContainer devices = link.Install(nodes);
  InternetStackHelper().Install(nodes);
  InetSocketAddress cloud(Ipv4AddressHelper("10.0.0.0", "255.255.255.0").Assign(devices).GetAddress(1), 5000);
  TrafficControlHelper().Uninstall(devices);
  auto sink = DynamicCast<PacketSink>(PacketSinkHelper("ns3::TcpSocketFactory", cloud).Install(nodes.Get(1)).Get(0));

  auto gaps = CreateObjectWithAttributes<ExponentialRandomVariable>("Mean", DoubleValue(10));
  uint64_t uploads = 0;
  for (int camera = 0; camera < cameras; camera++) {
    Ptr<Socket> socket = Socket::CreateSocket(nodes.Get(0), TcpSocketFactory::GetTypeId());
    Simulator::Schedule(Seconds(0.1), [socket, cloud] { socket->Connect(cloud); });
    for (double at = 1 + gaps->GetValue(); at < duration; at += gaps->GetValue(), uploads++) {
      Simulator::Schedule(Seconds(at), [socket, size] { socket->Send(Create<Packet>(size)); });
    }
  }
  const std::clock_t started = std::clock();
  Simulator::Stop(Seconds(duration + 30));
  Simulator::Run();
  std::cout << double(std::clock() - started) / CLOCKS_PER_SEC / uploads << std::endl;
  return sink->GetTotalRx() == uploads * size ? 0 : 1;
}
