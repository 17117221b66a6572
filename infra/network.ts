import {
  CfnVPCEndpoint,
  Peer,
  Port,
  SecurityGroup,
  Subnet,
  Vpc,
  CfnSecurityGroupIngress,
  type ISecurityGroup,
  type ISubnet,
  type IVpc,
} from 'aws-cdk-lib/aws-ec2';
import { Stack } from 'aws-cdk-lib';
import { Construct } from 'constructs';
import { serversOf } from './connections.js';
import type { CheckedProps, ConnectionProps } from './props.js';

/** Where the functions run, and their ways to the databases and to AWS. Nothing is looked up. */
export class Network extends Construct {
  readonly vpc: IVpc;
  readonly subnets: ISubnet[];
  readonly securityGroup: SecurityGroup;
  readonly securityGroups: ISecurityGroup[];

  constructor(scope: Construct, id: string, { network, connections, lake }: CheckedProps) {
    super(scope, id);
    // The CDK insists on zones, but nothing here uses them.
    this.vpc = Vpc.fromVpcAttributes(this, 'Vpc', { vpcId: network.vpcId, availabilityZones: ['unused'] });
    this.subnets = network.subnetIds.map((subnetId, index) =>
      Subnet.fromSubnetAttributes(this, `Subnet${index}`, { subnetId, routeTableId: 'unused' }),
    );
    this.securityGroup = new SecurityGroup(this, 'Functions', {
      vpc: this.vpc,
      description: 'The functions of sailfan',
      allowAllOutbound: false,
    });
    this.securityGroups = [
      this.securityGroup,
      ...network.securityGroupIds.map((groupId, index) =>
        SecurityGroup.fromSecurityGroupId(this, `Given${index}`, groupId, { mutable: false }),
      ),
    ];

    this.securityGroup.addEgressRule(Peer.anyIpv4(), Port.HTTPS, 'AWS services');
    this.admitToDatabases(connections);
    for (const uri of lake.metastores) {
      this.securityGroup.addEgressRule(Peer.anyIpv4(), Port.tcp(Number(new URL(uri).port)), 'Metastores');
    }
    for (const { catalog } of Object.values(connections)) {
      if (!catalog?.tokenUrl) continue;
      const { port, protocol } = new URL(catalog.tokenUrl);
      const tokenPort = Number(port || (protocol === 'https:' ? 443 : 80));
      this.securityGroup.addEgressRule(Peer.anyIpv4(), Port.tcp(tokenPort), 'OAuth2 tokens');
    }
    this.addEndpoints(network);
  }

  private admitToDatabases(connections: CheckedProps['connections']): void {
    const admitted = new Set<string>();
    for (const [name, connection] of Object.entries(connections)) {
      for (const [index, port] of portsOf(connection).entries()) {
        this.securityGroup.addEgressRule(Peer.anyIpv4(), Port.tcp(port), 'Databases');
        const groupId = connection.securityGroupId;
        // EC2 refuses a rule twice, and shards often share a group.
        if (groupId === undefined || admitted.has(`${groupId} ${port}`)) continue;
        admitted.add(`${groupId} ${port}`);
        new CfnSecurityGroupIngress(this, `Admit ${name} ${index}`, {
          groupId,
          sourceSecurityGroupId: this.securityGroup.securityGroupId,
          ipProtocol: 'tcp',
          fromPort: port,
          toPort: port,
          description: 'The functions of sailfan',
        });
      }
    }
  }

  private addEndpoints({ vpcId, endpoints, routeTableIds, subnetIds, cidrs }: CheckedProps['network']): void {
    const nameOf = (service: string) => `com.amazonaws.${Stack.of(this).region}.${service}`;
    if (endpoints.includes('s3')) {
      new CfnVPCEndpoint(this, 's3', {
        vpcId,
        serviceName: nameOf('s3'),
        vpcEndpointType: 'Gateway',
        routeTableIds,
      });
    }
    const services = endpoints.filter((service) => service !== 's3');
    if (services.length === 0) return;

    const group = new SecurityGroup(this, 'Endpoints', {
      vpc: this.vpc,
      description: 'The VPC endpoints of sailfan',
      allowAllOutbound: false,
    });
    for (const cidr of cidrs) group.addIngressRule(Peer.ipv4(cidr), Port.HTTPS, 'The whole VPC');
    for (const service of services) {
      new CfnVPCEndpoint(this, service, {
        vpcId,
        serviceName: nameOf(service),
        vpcEndpointType: 'Interface',
        privateDnsEnabled: true,
        subnetIds,
        securityGroupIds: [group.securityGroupId],
      });
    }
  }
}

function portsOf(connection: ConnectionProps): number[] {
  const { primary, replicas } = serversOf(connection);
  return [...new Set([...(primary ? [primary] : []), ...replicas].map(({ port }) => port))];
}
